# Which new customers will cancel within 30 days? Pilz finds their first week's activity itself.
# `make demo` builds the warehouse and runs this. churn.yaml does the same with a hand-written query.
source:
  url: ../demo/warehouse.duckdb
  table: subscriptions
  key: customer_id

target:
  column: churned

features:
  exclude: [cancelled_on]
  cutoff: signed_up + 6
  related:
    - table: events
      join: customer_id
      time: happened_on

decision:
  # An offer to someone who would have stayed costs 48; losing a customer costs 144.
  cost: {false_positive: 48, false_negative: 144}
  # The team can call 40 customers of a batch.
  capacity: 40

model: ../demo/events.json

score:
  source:
    where: churned IS NULL AND signed_up + 7 <= (SELECT today FROM calendar)
  output:
    table: event_scores
  keep: [plan]
  reasons: 3
