-- depends_on: {{ ref('raw_payments') }}
select
    id as payment_id,
    order_id,
    method,
    {{ from_cents('amount_cents') }} as amount,
    attempted_at as paid_at,
    refunded_at
from {{ source('shop', 'raw_payments') }}
where status = 'settled'
