-- A synthetic shop for the demo, with no label anywhere. Every value comes from a hash.
CREATE OR REPLACE TEMP MACRO chance(id, salt) AS (hash(hash(id, salt)) >> 11) / 9007199254740992e0;

-- What no table shows: how keen each customer is, and when they lose interest.
CREATE OR REPLACE TEMP TABLE people AS
SELECT
    id AS customer_id,
    DATE '2024-01-01' + CAST(floor(chance(id, 1) * 880) AS INTEGER) AS signed_up,
    ['search', 'referral', 'social_ad', 'partner'][1 + CAST(floor(chance(id, 2) * 4) AS INTEGER)] AS channel,
    0.35 + 0.55 * chance(id, 3) AS keenness,
    20 + 90 * pow(chance(id, 4), 3) AS basket,
    CAST(-ln(1 - chance(id, 5)) * CASE channel WHEN 'social_ad' THEN 50 ELSE 130 END AS INTEGER) AS last_week
FROM range(1, 6001) AS ids (id);

CREATE OR REPLACE TEMP TABLE weeks AS
SELECT
    *,
    last_week - week AS weeks_left,
    signed_up + to_minutes(CAST((week + chance(customer_id, 'at' || week)) * 10080 AS BIGINT)) AS moment
FROM people, range(132) AS numbers (week)
WHERE week <= last_week AND moment < DATE '2026-06-30';

CREATE OR REPLACE TABLE orders AS
SELECT
    row_number() OVER (ORDER BY moment, customer_id) AS order_id,
    customer_id,
    moment AS ordered_at,
    CAST(basket * (0.4 + 1.2 * chance(customer_id, 'size' || week)) * least(0.5 + weeks_left / 16, 1) AS DECIMAL(8, 2)) AS amount,
    chance(customer_id, 'cancel' || week) < CASE WHEN weeks_left < 8 THEN 0.2 ELSE 0.03 END AS cancelled
FROM weeks
WHERE chance(customer_id, 'order' || week) < keenness * least(0.45 + weeks_left / 20, 1)
ORDER BY order_id;

CREATE OR REPLACE TABLE tickets AS
SELECT
    customer_id,
    moment AS opened_at,
    CASE WHEN chance(customer_id, 'topic' || week) < CASE WHEN weeks_left < 8 THEN 0.8 ELSE 0.2 END THEN 'late' ELSE 'question' END AS topic
FROM weeks
WHERE chance(customer_id, 'ticket' || week) < CASE WHEN weeks_left < 8 THEN 0.15 ELSE 0.02 END
ORDER BY opened_at, customer_id;

-- As in a real warehouse, lifetime_spend is today's value, and would give every past answer away.
CREATE OR REPLACE TABLE customers AS
SELECT customer_id, signed_up, channel, coalesce(sum(amount), 0) AS lifetime_spend
FROM people LEFT JOIN orders USING (customer_id)
GROUP BY ALL
ORDER BY customer_id;
