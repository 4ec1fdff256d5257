select order_id
from {{ ref('orders') }}
where status in ('shipped', 'delivered', 'returned')
    and amount_paid <> order_total
