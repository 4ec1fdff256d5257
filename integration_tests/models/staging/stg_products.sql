-- depends_on: {{ ref('raw_products') }}
select
    id as product_id,
    title,
    category,
    {{ from_cents('price_cents') }} as list_price,
    {{ from_cents('cost_cents') }} as unit_cost,
    is_active
from {{ source('shop', 'raw_products') }}
