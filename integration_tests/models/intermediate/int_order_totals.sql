select
    order_id,
    sum(quantity) as units,
    sum(line_amount) as subtotal
from {{ ref('int_order_lines') }}
group by order_id
