unit_tests:
  - name: customers_count_only_kept_orders
    model: customers
    versions:
      include: [2]
    given:
      - input: ref('stg_customers')
        rows:
          - {customer_id: 1}
          - {customer_id: 2}
          - {customer_id: 3}
      - input: ref('orders')
        rows:
          - {customer_id: 1, status: delivered, order_total: "10.00"}
          - {customer_id: 1, status: shipped, order_total: "15.00"}
          - {customer_id: 2, status: delivered, order_total: "20.00"}
          - {customer_id: 2, status: returned, order_total: "40.00"}
          - {customer_id: 3, status: cancelled, order_total: "30.00"}
    expect:
      rows:
        - {customer_id: 1, order_count: 2, lifetime_value: "25.00", stage: repeat}
        - {customer_id: 2, order_count: 1, lifetime_value: "20.00", stage: new}
        - {customer_id: 3, order_count: 0, lifetime_value: "0.00", stage: prospect}

  - name: cash_movements_record_a_refund_as_money_out
    model: cash_movements
    overrides:
      macros:
        is_incremental: false
    given:
      - input: ref('stg_payments')
        rows:
          - {payment_id: a, amount: "12.00"}
          - {payment_id: b, amount: "30.00", refunded_at: "2024-01-09 10:00:00"}
    expect:
      rows:
        - {movement_id: payment-a, kind: payment, amount: "12.00"}
        - {movement_id: payment-b, kind: payment, amount: "30.00"}
        - {movement_id: refund-b, kind: refund, amount: "-30.00"}
