select
    orders.order_id,
    orders.customer_id,
    customers.segment,
    orders.status,
    orders.ordered_on,
    orders.order_total,
    row_number() over (
        partition by orders.customer_id
        order by orders.ordered_on, orders.order_id
    ) as order_sequence
from {{ ref('orders') }} as orders
inner join {{ ref('stg_customers') }} as customers
    on orders.customer_id = customers.customer_id
