models:
  - name: orders
    description: One row per order, with what was charged and what was paid.
    config:
      contract:
        enforced: true
    columns:
      - name: order_id
        data_type: integer
        constraints:
          - type: not_null
        data_tests: [unique]
      - name: customer_id
        description: Empty for a guest.
        data_type: integer
      - name: status
        data_type: string
      - name: channel
        data_type: string
      - name: ordered_on
        data_type: date
      - name: units
        data_type: integer
      - name: order_total
        description: The order's lines less its discount.
        data_type: decimal(12, 2)
        data_tests:
          - not_null:
              config:
                where: status <> 'cancelled'
      - name: amount_paid
        data_type: decimal(12, 2)
        constraints:
          - type: not_null
      - name: basket_size
        data_type: string
        data_tests:
          - accepted_values:
              arguments:
                values: [small, medium, large]

  - name: order_details
    description: Every order, with its customer's segment.
    columns:
      - name: order_id
        data_tests:
          - unique
          - not_null
          - relationships:
              arguments:
                to: ref('orders')
                field: order_id

  - name: daily_revenue
    description: Orders, parcels and revenue for each day with a sale.
    columns:
      - name: ordered_on
        data_tests: [unique, not_null]
      - name: revenue
        data_tests: [not_null]

  - name: customers
    description: One row per account, with its order history.
    latest_version: 2
    columns:
      - name: customer_id
        data_tests: [unique, not_null]
      - name: order_count
        data_tests: [not_null]
    versions:
      - v: 1
      - v: 2

  - name: product_margins
    description: Sales and margin of each product still on sale.
    columns:
      - name: product_id
        data_tests: [unique, not_null]
      - name: margin_rate
        data_tests:
          - not_null:
              config:
                where: units_sold > 0
                severity: warn

  - name: cash_movements
    description: Money in and out, one row per payment or refund.
    columns:
      - name: movement_id
        data_tests: [unique, not_null]
      - name: order_id
        data_tests:
          - relationships:
              arguments:
                to: ref('orders')
                field: order_id
