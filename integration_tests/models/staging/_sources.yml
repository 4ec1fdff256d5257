sources:
  - name: shop
    description: Tables copied from the storefront, the payment provider and the carriers.
    schema: raw
    tables:
      - name: raw_customers
        description: People with an account.
      - name: raw_orders
        description: Checkouts. Guests have no customer_id.
      - name: raw_order_items
        description: The lines of each order.
      - name: raw_products
        description: The catalogue.
      - name: raw_payments
        description: Payment attempts, settled or failed.
      - name: raw_shipments
        description: Parcels, as the carriers report them.
