models:
  - name: int_order_lines
    description: Order lines with their amount and cost.

  - name: int_order_totals
    description: The lines of each order, added up.
    columns:
      - name: order_id
        data_tests: [unique]
