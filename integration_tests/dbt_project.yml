name: shop
version: "1.0.0"
config-version: 2
profile: shop

flags:
  send_anonymous_usage_stats: false

seeds:
  shop:
    +schema: raw
    raw_orders:
      +column_types: {id: integer, customer_id: integer}

models:
  shop:
    staging:
      +materialized: view
    intermediate:
      +materialized: ephemeral
    marts:
      +materialized: table
