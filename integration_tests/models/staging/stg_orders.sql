-- depends_on: {{ ref('raw_orders') }}
select
    id as order_id,
    customer_id,
    status,
    channel,
    {{ from_cents('coalesce(discount_cents, 0)') }} as discount,
    reference,
    ordered_at,
    cast(ordered_at as date) as ordered_on
from {{ source('shop', 'raw_orders') }}
