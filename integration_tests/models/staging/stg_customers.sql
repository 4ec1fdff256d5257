-- depends_on: {{ ref('raw_customers') }}
select
    id as customer_id,
    first_name,
    last_name,
    lower(email) as email,
    coalesce(segment, 'retail') as segment,
    signed_up_on,
    updated_at
from {{ source('shop', 'raw_customers') }}
