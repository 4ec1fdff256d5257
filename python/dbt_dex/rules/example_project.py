"""The dbt project that the examples of every rule stand in."""

EXAMPLE_PROJECT = """
# customers.csv
customer_id,region
1,north
2,south
3,south

# orders.csv
order_id,customer_id,status,amount,ordered_at
101,1,paid,10,2024-01-01
102,1,paid,25,2024-01-02
103,2,returned,40,2024-01-02
104,2,paid,15,2024-01-03
105,1,open,30,2024-01-04
106,2,paid,10,2024-01-05

# seeds.yml
seeds:
  - name: customers
    columns: [{name: customer_id, data_tests: [unique, not_null]}]
  - name: orders
    columns: [{name: order_id, data_tests: [unique, not_null]}]
"""
