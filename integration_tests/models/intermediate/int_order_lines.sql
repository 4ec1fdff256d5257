select
    items.order_id,
    items.line_number,
    items.product_id,
    items.quantity,
    items.quantity * items.unit_price as line_amount,
    items.quantity * products.unit_cost as line_cost
from {{ ref('stg_order_items') }} as items
inner join {{ ref('stg_products') }} as products
    on items.product_id = products.product_id
