exposures:
  - name: sales_dashboard
    label: Sales dashboard
    type: dashboard
    maturity: high
    url: https://bi.example.com/sales
    owner:
      name: Finance
      email: finance@example.com
    depends_on:
      - ref('daily_revenue')
      - ref('order_details')
      - ref('product_margins')
      - ref('cash_movements')

  - name: newsletter_audience
    label: Newsletter audience
    type: application
    maturity: medium
    owner:
      name: Marketing
      email: marketing@example.com
    depends_on:
      - ref('customers', v=1)
