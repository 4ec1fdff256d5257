-- depends_on: {{ ref('raw_order_items') }}
select
    order_id,
    line_number,
    product_id,
    quantity,
    {{ from_cents('unit_price_cents') }} as unit_price
from {{ source('shop', 'raw_order_items') }}
