-- Models for `hazards`. Each starts with its name, then its rules, then after a bar its tests.
-- A name in braces is a ref. The line that a finding must name ends in `-- here`.

-- price_without_market: partial_key_join
select l.order_id, sum(l.quantity) as units, max(p.price) as dearest
from {lines} l
join {prices} p on p.sku = l.sku -- here
group by 1

-- price_with_market:
select l.order_id, sum(l.quantity * p.price) as revenue
from {lines} l
join {orders} o on o.order_id = l.order_id
join {prices} p on p.sku = l.sku and p.market = o.market
group by 1

-- price_in_one_market:
select l.order_id, sum(l.quantity) as units
from {lines} l join {prices} p on p.sku = l.sku where p.market = 'EU' group by 1

-- price_for_each_market:
select l.order_id, l.line, p.market, p.price from {lines} l join {prices} p on p.sku = l.sku

-- using_half_a_key: partial_key_join | unique order_id
select order_id, o.total, l.sku
from {orders} o
left join {lines} l using (order_id) -- here

-- finer_cte: partial_key_join | unique customer_id
with spent as (
    select customer_id, status, sum(total) as spent from {orders} group by 1, 2
)
select c.customer_id, s.spent
from {customers} c
left join spent s on s.customer_id = c.customer_id -- here

-- beside_its_total: partial_key_join | unique order_id
select o.order_id, s.spent - o.total as rest
from {orders} o
join {spending} s on s.customer_id = o.customer_id -- here
where s.spent >= o.total

-- finer_parent: partial_key_join
select c.tier, sum(c.credit) as credit
from {customers} c
join {by_market} m on m.customer_id = c.customer_id -- here
group by 1

-- market_lost_in_a_cte: partial_key_join
with cheap as (select sku, price from {prices})
select s.shop, s.market, c.price from {shops} s
left join cheap c on c.sku = s.sku -- here

-- main_shop_of_any_market: partial_key_join
with main_shop as (select shop from {shops} where is_main)
select p.sku, p.market, m.shop from {prices} p
cross join main_shop m -- here

-- main_shop_of_one_market:
with main_shop as (select shop from {shops} where is_main and market = 'EU')
select p.sku, p.market, m.shop from {prices} p cross join main_shop m

-- every_shop_abroad_too:
select p.sku, p.market, s.shop, s.market as shop_market from {prices} p cross join {shops} s

-- dearest_of_all_markets:
with dearest as (select sku, max(price) as price from {prices} group by 1)
select s.shop, s.market, d.price from {shops} s left join dearest d on d.sku = s.sku

-- every_version: partial_key_join | unique order_id
select o.order_id, h.tier
from {orders} o
left join {history} h on h.customer_id = o.customer_id -- here

-- current_version: | unique order_id
select o.order_id, h.tier from {orders} o
left join {history} h on h.customer_id = o.customer_id and h.dbt_valid_to is null

-- version_at_the_time:
select o.order_id, h.tier from {orders} o left join {history} h on h.customer_id = o.customer_id
and o.placed_at >= h.dbt_valid_from and o.placed_at < coalesce(h.dbt_valid_to, '9999-01-01')

-- sum_of_versions: partial_key_join
select tier, sum(credit) as credit
from {history} -- here
group by 1

-- children_added_up: | unique order_id
select o.order_id, sum(l.quantity) as units
from {orders} o left join {lines} l on l.order_id = o.order_id group by 1

-- relies_on_a_key:
select o.market, sum(o.total) as total
from {orders} o left join {notes} n on n.order_id = o.order_id group by 1

-- filter_in_a_later_cte: outer_join_undone
with joined as (
    select c.customer_id, o.status from {customers} c
    left join {orders} o on o.customer_id = c.customer_id
)
select * from joined
where status <> 'void' -- here

-- filter_through_a_function: outer_join_undone
select o.order_id, r.refunded from {orders} o
left join {refunds} r on r.order_id = o.order_id
where o.total > 0
  and abs(r.refunded) < 1000 -- here

-- inner_on_the_optional_side: outer_join_undone
select c.customer_id, r.refunded from {customers} c
left join {orders} o on o.customer_id = c.customer_id
join {refunds} r on r.order_id = o.order_id -- here

-- version_after_a_left_join: outer_join_undone
with joined as (
    select r.order_id, o.customer_id, o.placed_at from {refunds} r
    left join {orders} o on o.order_id = r.order_id
)
select j.order_id, h.tier from joined j
join {history} h on h.customer_id = j.customer_id -- here
and j.placed_at >= h.dbt_valid_from and j.placed_at < h.dbt_valid_to

-- ranges_that_overlap:
with joined as (
    select r.order_id, s.customer_id, s.since, s.till from {refunds} r
    left join {spells} s on s.order_id = r.order_id
)
select j.order_id, h.tier, h.dbt_valid_from from joined j join {history} h
on h.customer_id = j.customer_id and j.since < h.dbt_valid_to and j.till > h.dbt_valid_from

-- filter_that_keeps_null:
select o.order_id from {orders} o left join {refunds} r on r.order_id = o.order_id
where coalesce(r.refunded, 0) < 100

-- always_matched:
select o.order_id from {orders} o left join {customers} c on c.customer_id = o.customer_id
where c.tier = 'gold'

-- only_the_unmatched:
select o.order_id from {orders} o left join {refunds} r on r.order_id = o.order_id
where r.order_id is null

-- not_in_nullable: null_trap
select customer_id from {customers}
where customer_id not in (select referred_by from {customers}) -- here

-- not_in_after_a_left_join: null_trap
with refunded as (
    select r.order_id from {orders} o left join {refunds} r on r.order_id = o.order_id
)
select order_id from {lines}
where order_id not in (select order_id from refunded) -- here

-- not_in_filtered:
select customer_id from {customers} where customer_id not in
(select referred_by from {customers} where referred_by is not null)

-- not_in_tested:
select order_id from {orders} where order_id not in (select order_id from {refunds})

-- net_in_a_cte: null_trap
with net as (
    select o.market,
        o.total - r.refunded as net -- here
    from {orders} o left join {refunds} r on r.order_id = o.order_id
)
select market, sum(net) as net from net group by 1

-- net_of_an_optional_parent_column: null_trap
select market,
    sum(total - refunded) as net -- here
from {with_refunds} group by 1

-- net_guarded:
select sum(o.total - coalesce(r.refunded, 0)) as net
from {orders} o left join {refunds} r on r.order_id = o.order_id

-- both_terms_optional:
select sum(r.refunded + r.fee) as cost
from {orders} o left join {refunds} r on r.order_id = o.order_id

-- latest_by_time: unstable_pick
select customer_id, status from (
    select *,
        row_number() over (partition by customer_id order by placed_at desc) as n -- here
    from {orders}
) numbered where n = 1

-- earliest_with_a_tiebreak:
select customer_id, status from (
    select *, row_number() over (partition by customer_id order by placed_at, order_id) as n
    from {orders}
) numbered where n = 1

-- tie_that_does_not_show:
select customer_id, placed_at from (
    select *, row_number() over (partition by customer_id order by placed_at) as n from {orders}
) numbered where n = 1

-- first_market: unstable_pick
select distinct customer_id,
    first_value(market) over (partition by customer_id order by placed_at) as market -- here
from {orders}

-- window_over_all_parcels: unstable_pick
select parcel_id,
    min(scanned_at) over (partition by parcel_id) as first_seen,
    weight - lag(weight) over (order by scanned_at) as gained -- here
from {scans}

-- window_within_a_parcel:
select parcel_id,
    min(scanned_at) over (partition by parcel_id) as first_seen,
    weight - lag(weight) over (partition by parcel_id order by scanned_at) as gained
from {scans}

-- last_scan: unstable_pick
with numbered as (
    select *, row_number() over (partition by parcel_id order by scanned_at desc) as n -- here
    from {scans}
)
select parcel_id, weight from numbered where n = 1

-- last_stay:
with numbered as (
    select *, row_number() over (partition by parcel_id order by started_at desc) as n from {stays}
)
select parcel_id, depot from numbered where n = 1

-- last_stay_to_be_booked: unstable_pick
select parcel_id, depot from (
    select *, row_number() over (partition by parcel_id order by created_at desc) as n -- here
    from {stays}
) numbered where n = 1

-- scans_in_turn:
select weight, row_number() over (partition by parcel_id order by scanned_at) as n from {scans}

-- running_weight: unstable_pick
select depot_id,
    sum(weight) over (partition by parcel_id order by weight rows unbounded preceding) as w -- here
from {scans}

-- running_weight_with_a_tiebreak:
select scanned_at,
    sum(weight) over (partition by depot_id order by weight, parcel_id rows unbounded preceding) as w
from {scans}

-- tiebreak_that_is_no_key: unstable_pick
select order_id,
    row_number() over (partition by market order by total, customer_id) as n -- here
from {orders}

-- numbered_after_a_join: unstable_pick
select l.sku,
    row_number() over (partition by o.order_id order by o.placed_at) as n -- here
from {orders} o join {lines} l on l.order_id = o.order_id

-- two_picks_in_a_row: unstable_pick unstable_pick
with latest as (
    select customer_id, total,
        row_number() over (partition by customer_id order by placed_at desc) as n -- here
    from {orders}
)
select customer_id from latest where n = 1
order by total desc limit 1 -- here

-- second_tie_does_not_show: unstable_pick
with latest as (
    select customer_id, total,
        row_number() over (partition by customer_id order by placed_at desc) as n -- here
    from {orders}
)
select total from latest where n = 1 order by total desc limit 1

-- drawn_by_lot:
with drawn as (select customer_id, random() as lot from {customers})
select customer_id, row_number() over (order by lot) as place from drawn

-- spells_that_last:
select order_id, lag(status) over (partition by customer_id order by since) as earlier
from {spells} where till > since or (till is null and since is not null)

-- spells_of_an_instant_too: unstable_pick
select order_id,
    lag(status) over (partition by customer_id order by since) as earlier -- here
from {spells}

-- one_of_each: unstable_pick
select distinct on (customer_id) customer_id, total -- here
from {orders} order by customer_id, placed_at desc

-- top_three: unstable_pick
select order_id from {orders} order by total desc
limit 3 -- here

-- top_three_in_full_order:
select order_id from {orders} order by total desc, order_id limit 3

-- case_without_void: test_can_fail | not_null stage
select order_id,
    case status when 'open' then 'early' when 'paid' then 'late' end as stage -- here
from {orders}

-- case_with_all: | not_null stage
select case when status = 'open' then 1 when status in ('paid', 'void') then 2 end as stage
from {orders}

-- value_not_listed: test_can_fail | accepted_values size small large
select order_id, case
    when total < 10 then 'small'
    when total > 100 then 'large'
    else 'medium' -- here
end as size from {orders}

-- optional_but_promised: test_can_fail | not_null refunded
select o.order_id, r.refunded from {orders} o
left join {refunds} r on r.order_id = o.order_id -- here

-- glued_key: test_can_fail | unique line_key
select
    cast(order_id as text) || cast(line as text) as line_key -- here
from {lines}

-- key_with_a_separator: | unique line_key
select cast(order_id as text) || '-' || cast(line as text) as line_key from {lines}

-- grouped_by_more: test_can_fail | unique customer_id
select customer_id, market, count(*) as n from {orders}
group by customer_id, market -- here

-- passes_on_a_null: | not_null referred_by
select customer_id, referred_by from {customers} where customer_id > 1

-- passes_on_a_twin: | unique order_id
select order_id, body from {notes}
