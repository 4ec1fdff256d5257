-- depends_on: {{ ref('raw_shipments') }}
select distinct
    id as shipment_id,
    order_id,
    carrier,
    shipped_on,
    delivered_on
from {{ source('shop', 'raw_shipments') }}
