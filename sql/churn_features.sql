-- A row for each customer whose first week is over: only what was known at its end.
SELECT
    customer_id,
    signed_up,
    plan,
    channel,
    device,
    discount_percent,
    monthly_price,
    count(*) FILTER (kind = 'login') AS first_week_logins,
    count(*) FILTER (kind = 'project') AS first_week_projects,
    count(*) FILTER (kind = 'support_ticket') AS first_week_tickets,
    count(*) FILTER (kind = 'payment_failed') AS first_week_failed_payments,
    churned
FROM subscriptions
CROSS JOIN calendar
LEFT JOIN (
    SELECT customer_id, kind
    FROM events JOIN subscriptions USING (customer_id)
    WHERE happened_on < signed_up + 7
) AS first_week USING (customer_id)
WHERE signed_up + 7 <= today
GROUP BY ALL
