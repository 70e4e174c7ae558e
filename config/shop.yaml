# Which customers will stop buying, and whom should we call? `make demo` builds the shop and runs this.
source:
  url: ../demo/shop.duckdb
  table: customers
  key: customer_id

target:
  predict: none
  events: {table: orders, join: customer_id, time: ordered_at, where: NOT cancelled}
  within: 60 days
  every: monday
  active: 30 days
  since: signed_up
  at_stake: sum(amount)

features:
  keep: [channel]
  related:
    - {table: orders, join: customer_id, time: ordered_at, where: cancelled, name: cancellations}
    - {table: tickets, join: customer_id, time: opened_at}

decision:
  # A call costs 10. Losing a customer costs about as much as they spent in a month.
  cost: {false_positive: 10, false_negative: at_stake}
  # The team can make 100 calls a week.
  capacity: 100

model: ../demo/shop.json

score:
  mode: append
  output: {table: call_list}
  reasons: 2
