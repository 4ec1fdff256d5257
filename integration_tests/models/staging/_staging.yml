models:
  - name: stg_customers
    description: One row per account.
    columns:
      - name: customer_id
        data_tests: [unique, not_null]
      - name: segment
        data_tests:
          - not_null
          - accepted_values:
              arguments:
                values: [retail, trade]

  - name: stg_orders
    description: One row per order.
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments:
                to: ref('stg_customers')
                field: customer_id
      - name: status
        data_tests:
          - accepted_values:
              arguments:
                values: [placed, shipped, delivered, returned, cancelled]
              config:
                severity: warn

  - name: stg_order_items
    description: One row per line of an order.
    columns:
      - name: order_id
        data_tests:
          - relationships:
              arguments:
                to: ref('stg_orders')
                field: order_id
      - name: product_id
        data_tests:
          - relationships:
              arguments:
                to: ref('stg_products')
                field: product_id

  - name: stg_products
    description: One row per product.
    columns:
      - name: product_id
        data_tests: [unique, not_null]

  - name: stg_payments
    description: One row per settled payment.
    columns:
      - name: payment_id
        data_tests: [unique, not_null]

  - name: stg_shipments
    description: One row per parcel.
    columns:
      - name: shipment_id
        data_tests: [unique]
      - name: delivered_on
        description: Empty while the parcel is on its way.
        data_tests:
          - not_null:
              config:
                warn_if: ">20"
                error_if: ">40"
