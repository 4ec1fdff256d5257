with history as (
    select
        customer_id,
        count(*) as order_count,
        min(ordered_on) as first_ordered_on,
        max(ordered_on) as last_ordered_on,
        sum(order_total) as lifetime_value
    from {{ ref('orders') }}
    where status <> 'cancelled' and status <> 'returned'
    group by customer_id
)

select
    customers.customer_id,
    customers.first_name || ' ' || customers.last_name as full_name,
    customers.email,
    customers.segment,
    history.first_ordered_on,
    history.last_ordered_on,
    coalesce(history.order_count, 0) as order_count,
    cast(coalesce(history.lifetime_value, 0) as decimal(12, 2)) as lifetime_value,
    case
        when history.order_count > 1 then 'repeat'
        when history.order_count = 1 then 'new'
        else 'prospect'
    end as stage
from {{ ref('stg_customers') }} as customers
left join history
    on customers.customer_id = history.customer_id
