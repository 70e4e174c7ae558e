-- Synthetic: n_rows labelled customers, each with a cutoff of its own, and 50 times as many events.
CREATE TEMP MACRO chance(id, salt) AS (hash(hash(id, salt)) >> 11) / 9007199254740992e0;

CREATE TABLE events AS
SELECT
    CAST(floor(pow(chance(id, 1), 1.3) * getvariable('n_rows')) AS BIGINT) AS customer_id,
    TIMESTAMP '2024-01-01' + to_seconds(CAST(chance(id, 2) * 730 * 86400 AS BIGINT)) AS happened_at,
    CASE WHEN chance(id, 3) < 0.6 THEN 'login' WHEN chance(id, 3) < 0.95 THEN 'order' ELSE 'ticket' END AS kind,
    round(-30 * ln(1 - chance(id, 4)), 2) AS amount
FROM range(50 * getvariable('n_rows')) AS ids (id);

CREATE TABLE labelled AS
WITH customers AS (
    SELECT id AS customer_id, DATE '2025-01-01' + CAST(floor(chance(id, 5) * 360) AS INTEGER) AS cutoff
    FROM range(getvariable('n_rows')) AS ids (id)
)
SELECT
    customer_id,
    cutoff,
    CAST(chance(customer_id, 6) < 1 / (1 + exp(
        2.8 + 0.5 * count(*) FILTER (happened_at > cutoff - 30 AND happened_at <= cutoff AND kind = 'login')
        - 0.9 * count(*) FILTER (happened_at > cutoff - 90 AND happened_at <= cutoff AND kind = 'ticket')
        + 0.002 * coalesce(sum(amount) FILTER (happened_at > cutoff - 90 AND happened_at <= cutoff), 0)
    )) AS INTEGER) AS label
FROM customers LEFT JOIN events USING (customer_id)
GROUP BY customer_id, cutoff;
