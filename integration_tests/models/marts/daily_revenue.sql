with days as (
    select
        orders.ordered_on,
        count(distinct orders.order_id) as order_count,
        count(shipments.{{ var('parcels_by', 'shipment_id') }}) as parcel_count,
        sum(orders.order_total) as revenue
    from {{ ref('orders') }} as orders
    left join {{ ref('stg_shipments') }} as shipments
        on orders.order_id = shipments.order_id
    where orders.status <> 'cancelled'
    group by orders.ordered_on
)

select
    ordered_on,
    order_count,
    parcel_count,
    revenue,
    sum(revenue) over (
        order by ordered_on
        rows between unbounded preceding and current row
    ) as revenue_to_date
from days
