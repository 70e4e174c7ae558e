-- A synthetic warehouse for the demo. Every value comes from a hash; no customer is real.
CREATE OR REPLACE TEMP MACRO chance(id, salt) AS (hash(hash(id, salt)) >> 11) / 9007199254740992e0;

-- The demo's "today", so that it gives the same rows whenever it runs.
CREATE OR REPLACE TABLE calendar AS SELECT DATE '2026-06-30' AS today;

CREATE OR REPLACE TEMP TABLE people AS
SELECT
    id AS customer_id,
    today - CAST(floor(chance(id, 1) * 540) AS INTEGER) AS signed_up,
    CASE WHEN chance(id, 2) < 0.5 THEN 'basic' WHEN chance(id, 2) < 0.85 THEN 'plus' ELSE 'premium' END AS plan,
    ['search', 'referral', 'social_ad', 'partner'][1 + CAST(floor(chance(id, 3) * 4) AS INTEGER)] AS channel,
    CASE WHEN chance(id, 4) > 0.1 THEN CASE WHEN chance(id, 5) < 0.6 THEN 'mobile' ELSE 'desktop' END END AS device,
    [0, 0, 0, 10, 25, 50][1 + CAST(floor(chance(id, 6) * 6) AS INTEGER)] AS discount_percent,
    chance(id, 7) AS keenness
FROM range(1, 30001) AS ids (id), calendar;

CREATE OR REPLACE TABLE events AS
SELECT customer_id, signed_up + CAST(day AS INTEGER) AS happened_on, kind
FROM people, range(7) AS days (day), (VALUES ('login'), ('project'), ('support_ticket'), ('payment_failed')) AS kinds (kind), calendar
WHERE signed_up + CAST(day AS INTEGER) <= today
    AND chance(customer_id, kind || day) < CASE kind
        WHEN 'login' THEN 0.1 + 0.8 * keenness
        WHEN 'project' THEN 0.35 * keenness
        WHEN 'support_ticket' THEN 0.04
        ELSE 0.008
    END
ORDER BY customer_id, happened_on, kind;

CREATE OR REPLACE TABLE subscriptions AS
WITH activity AS (
    SELECT
        customer_id,
        count(*) FILTER (kind = 'login') AS logins,
        count(*) FILTER (kind = 'project') AS projects,
        count(*) FILTER (kind = 'support_ticket') AS tickets,
        count(*) FILTER (kind = 'payment_failed') AS failures
    FROM people LEFT JOIN events USING (customer_id)
    GROUP BY customer_id
),
risks AS (
    SELECT
        *,
        -2.3 - 0.4 * logins - 0.5 * least(projects, 2) + 1.9 * least(failures, 1)
        + 0.6 * (plan = 'premium')::INTEGER
        + 1.5 * (channel = 'social_ad' AND discount_percent >= 25)::INTEGER
        + 1.3 * (tickets > 0 AND logins < 3)::INTEGER AS log_odds,
        signed_up + 8 + CAST(floor(chance(customer_id, 9) * 22) AS INTEGER) AS would_cancel_on
    FROM people JOIN activity USING (customer_id)
)
SELECT
    customer_id,
    signed_up,
    plan,
    channel,
    device,
    discount_percent,
    CAST(CASE plan WHEN 'basic' THEN 24 WHEN 'plus' THEN 48 ELSE 96 END * (100 - discount_percent) / 100 AS DECIMAL(6, 2)) AS monthly_price,
    CASE WHEN chance(customer_id, 8) < 1 / (1 + exp(-log_odds)) AND would_cancel_on <= today THEN would_cancel_on END AS cancelled_on,
    -- Too new for a label: NULL, even if already cancelled, or the rate would be too high.
    CASE WHEN signed_up + 30 <= today THEN cancelled_on IS NOT NULL END AS churned
FROM risks, calendar
ORDER BY customer_id;
