with payments as (
    select
        order_id,
        sum(amount) as amount_paid
    from {{ ref('stg_payments') }}
    group by order_id
)

select
    orders.order_id,
    orders.customer_id,
    orders.status,
    orders.channel,
    orders.ordered_on,
    cast(totals.units as integer) as units,
    cast(totals.subtotal - orders.discount as decimal(12, 2)) as order_total,
    cast(coalesce(payments.amount_paid, 0) as decimal(12, 2)) as amount_paid,
    case
        when totals.subtotal >= {{ var('large_basket', 100) }} then 'large'
        when totals.subtotal >= 30 then 'medium'
        else 'small'
    end as basket_size
from {{ ref('stg_orders') }} as orders
left join {{ ref('int_order_totals') }} as totals
    on orders.order_id = totals.order_id
left join payments
    on orders.order_id = payments.order_id
