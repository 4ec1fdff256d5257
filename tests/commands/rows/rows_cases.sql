-- Models for `rows`. Each starts with its name and the rules that it raises above info.
-- A name in braces is a ref.

-- orders:
select * from (values (1,1,10,'paid',date '2024-01-01'),(2,1,20,'paid',date '2024-01-02'),(3,2,30,'new',date '2024-01-03'),(4,2,40,'paid',date '2024-01-04'),(5,3,50,'paid',date '2024-01-05'),(6,3,60,'new',date '2024-01-06'),(7,4,70,'paid',date '2024-01-07'),(8,98,80,'paid',date '2024-01-08'),(9,99,90,'paid',date '2024-01-09'),(10,null,100,'paid',date '2024-01-10')) t(order_id,customer_id,amount,status,ordered_on)

-- customers:
select * from (values (1,'EU',true,101,date '2023-01-01'),(2,'US',true,102,date '2023-01-01'),(3,'EU',false,103,date '2023-01-01'),(4,'US',true,104,date '2023-01-01'),(5,'EU',true,105,date '2023-01-01')) t(customer_id,region,active,legacy_id,joined_on)

-- dim_customers:
select * from (values (1,'EU',7,2),(2,'US',7,2),(3,'EU',8,2),(4,'US',8,2),(4,'US2',9,2),(98,'EU',9,2),(99,'EU',9,2)) t(customer_id,region,rep_id,rate)

-- payments:
select * from (values (1,1,5),(2,1,5),(3,2,20),(4,3,10),(5,3,20),(6,4,40),(7,5,25),(8,5,25),(9,77,1)) t(payment_id,order_id,paid)

-- equi_plus_ineq_fan: row_fanout
select sum(o.amount) as total from {orders} o left join {dim_customers} c on o.customer_id = c.customer_id and c.rep_id <> o.amount

-- paren_join_loss: row_loss
select o.order_id, c.region from ({orders} o join {customers} c on o.customer_id = c.customer_id)

-- paren_join_left: row_loss
select o.order_id, c.region, d.rep_id from ({orders} o join {customers} c on o.customer_id = c.customer_id) left join (select distinct on (customer_id) * from {dim_customers}) d on d.customer_id=o.customer_id

-- recursive_ok:
with recursive r(id,n) as (select customer_id, 1 from {customers} union all select c.customer_id, r.n+1 from r join {customers} c on c.customer_id=r.id+1) select * from r

-- qualify_dedup:
select o.order_id, c.region from {orders} o left join {dim_customers} c on o.customer_id = c.customer_id qualify row_number() over (partition by o.order_id order by c.region)=1

-- where_outer_ok:
select o.order_id, c.region from {orders} o left join {customers} c on o.customer_id = c.customer_id where coalesce(c.region,'') <> 'XX'

-- where_outer_2readers: row_loss
with j as (select o.order_id, c.region from {orders} o left join {customers} c on o.customer_id = c.customer_id), n as (select count(*) n from j) select j.*, (select n from n) as n from j where region <> 'XX'

-- fan_sum_case: row_fanout
select o.status, sum(case when p.paid>0 then o.amount else 0 end) total from {orders} o left join {payments} p on p.order_id=o.order_id group by 1

-- fan_sum_reversed: row_fanout
select sum(o.amount) total, sum(p.paid) paid from {payments} p left join {orders} o on p.order_id=o.order_id

-- alias_calendar_loss: row_loss
select calendar_orders.order_id, c.region from {orders} calendar_orders join {customers} c on calendar_orders.customer_id=c.customer_id

-- softdelete_loss: row_loss
with c as (select * from {customers} where region <> 'never') select o.order_id, c.region from {orders} o join c on o.customer_id = c.customer_id

-- self_typo: row_fanout
select sum(o.amount) total from {orders} o join {customers} c on o.customer_id=o.customer_id

-- from_first: row_loss
from {orders} o join {customers} c on o.customer_id = c.customer_id select o.order_id, c.region

-- clean_left:
select o.*, c.region from {orders} o left join {customers} c on o.customer_id = c.customer_id

-- three_commas_ok:
select o.order_id, c.region, k.tier
from (select * from {orders} where order_id < 8) o, (select 'EU' as region, 1 as tier union all select 'US', 2) k, {customers} c
where o.customer_id = c.customer_id and k.region = c.region

-- products:
select * from (values (1,5),(2,7),(3,9)) t(product_id,price)

-- items:
select * from (values
(1,1,1,2),(2,1,1,1),(3,1,2,1),(4,2,2,3),(5,3,3,1),(6,3,1,1),(7,4,2,2),(8,5,3,1))
t(item_id,order_id,product_id,qty)

-- rates:
select * from (values ('EU',2023,1.1),('EU',2024,1.2),('US',2023,1.0),('US',2024,1.0))
t(region,yr,rate)

-- history:
select * from (values (1,'a',date '2023-01-01',date '2024-01-02'),(1,'b',date '2024-01-02',date
'2030-01-01'),(2,'a',date '2023-01-01',date '2030-01-01'),(3,'a',date '2023-01-01',date
'2030-01-01')) t(customer_id,tier,since,until)

-- dates:
with s as (select date '2024-01-01' + i::int as day from range(20) t(i)) select day, dayofweek(day)
as weekday from s

-- using_loss: row_loss
select order_id, region from {orders} join {customers} using (customer_id)

-- natural_loss: row_loss
select * from {orders} natural join {customers}

-- natural_left_fan: row_fanout
select * from {orders} natural left join {dim_customers}

-- right_ok:
select o.order_id, c.region from {customers} c right join {orders} o using (customer_id)

-- right_fan: row_fanout
select o.order_id, d.region from {dim_customers} d right join {orders} o using (customer_id)

-- right_where: row_loss
select o.order_id from {customers} c right join {orders} o using (customer_id) where c.active

-- right_sum: row_fanout
select sum(o.amount) as n from {payments} p right join {orders} o using (order_id)

-- full_ok:
select customer_id, order_id from {orders} full join {customers} using (customer_id)

-- full_sum: row_fanout
select sum(amount) as n from {orders} full join {payments} using (order_id)

-- semi_ok:
select sum(amount) as n from {orders} semi join {payments} using (order_id)

-- anti_ok:
select * from {orders} anti join {customers} using (customer_id)

-- asof_loss: row_loss
select o.order_id, h.tier from {orders} o asof join {history} h on o.customer_id = h.customer_id and
o.ordered_on >= h.since

-- lateral_loss: row_loss
select o.order_id, l.paid from {orders} o, lateral (select paid from {payments} p where p.order_id =
o.order_id order by paid limit 1) l

-- lateral_left_ok:
select o.order_id, l.paid from {orders} o left join lateral (select paid from {payments} p where
p.order_id = o.order_id order by paid limit 1) l on true

-- lateral_total_ok:
select sum(o.amount) as a, sum(l.n) as b from {orders} o, lateral (select sum(paid) as n from
{payments} p where p.order_id = o.order_id) l

-- lateral_sum: row_fanout
select sum(o.amount) as n from {orders} o left join lateral (select paid from {payments} p where
p.order_id = o.order_id) l on true

-- unnest_ok:
select u.x, sum(o.amount) as n from {orders} o, unnest([1, o.order_id + 1]) u(x) group by 1

-- unnest_sum: row_fanout
select sum(o.amount) as n from {orders} o, unnest([1, o.order_id + 1]) u(x)

-- comma_loss: row_loss
select o.order_id, c.region, r.rate from {orders} o, {rates} r, {customers} c where o.customer_id =
c.customer_id and r.region = c.region and r.yr = 2024

-- comma_forgotten: row_fanout
select sum(o.amount) as n from {orders} o, {customers} c

-- cross_then_on_ok:
select o.order_id, r.rate from {orders} o cross join (select * from {rates} where yr = 2024) r join
{customers} c on c.customer_id = o.customer_id and c.region = r.region where o.order_id < 8

-- cross_scalar_ok:
select sum(o.amount / t.n) as share from {orders} o cross join (select sum(amount) as n from
{orders}) t

-- cross_grouped_ok:
select r.region, r.yr, sum(o.amount) as n from {orders} o cross join {rates} r group by all

-- cross_empty: row_loss
select o.order_id, r.rate from {orders} o cross join (select rate from {rates} where yr = 1) r

-- typo_rows: row_fanout
select o.order_id, c.region from {orders} o join {customers} c on c.customer_id = c.customer_id

-- in_subquery: row_loss
select * from {payments} where order_id in (select o.order_id from {orders} o join {customers} c on
o.customer_id = c.customer_id)

-- in_subquery_ok:
select sum(amount) as n from {orders} where order_id in (select o.order_id from {orders} o left join
{dim_customers} d on o.customer_id = d.customer_id)

-- scalar_sum: row_fanout
select (select sum(o.amount) from {orders} o left join {payments} p on p.order_id = o.order_id) as n

-- union_loss: row_loss
select order_id from {orders} union all (select o.order_id from {orders} o join {customers} c on
o.customer_id = c.customer_id)

-- union_sum: row_fanout
with u as (select 0 as v union all select o.amount from {orders} o left join {payments} p on
p.order_id = o.order_id) select sum(v) as n from u

-- union_dedup_ok:
select o.order_id from {orders} o left join {dim_customers} d on o.customer_id = d.customer_id union
select 0

-- union_filtered_ok:
with u as (select 0 as id union all select o.order_id from {orders} o join {customers} c on
o.customer_id = c.customer_id) select * from u where id < 8

-- recursive_anchor: row_loss
with recursive r(id, n) as (select o.order_id, 1 from {orders} o join {customers} c on o.customer_id
= c.customer_id union all select id, n + 1 from r where n < 3) select * from r

-- recursive_reversed_ok:
with recursive r as (select 1 as id union all select c.customer_id from {customers} c join r on
c.customer_id = r.id + 1) select * from r

-- nested_right: row_loss
select o.order_id, c.region, p.paid from {payments} p left join ({orders} o join {customers} c on
o.customer_id = c.customer_id) on p.order_id = o.order_id

-- nested_bare_ok:
select o.order_id, r.rate from {orders} o left join {customers} c join {rates} r on r.region =
c.region and r.yr = 2024 on o.customer_id = c.customer_id

-- nested_deep: row_loss
(select o.order_id from ((({orders} o join {customers} c on o.customer_id = c.customer_id))))

-- nested_alias: row_loss
select j.order_id from ({orders} o join {customers} c using (customer_id)) j

-- unused_cte_ok:
with x as (select o.order_id from {orders} o join {customers} c on o.customer_id = c.customer_id)
select * from {orders}

-- sum_difference: row_fanout
select sum(o.amount - coalesce(p.paid, 0)) as due from {orders} o left join {payments} p on
p.order_id = o.order_id

-- sum_having: row_fanout
select o.status from {orders} o left join {payments} p on p.order_id = o.order_id group by 1 having
sum(o.amount) > 100

-- sum_order_by: row_fanout
select o.status from {orders} o left join {payments} p on p.order_id = o.order_id group by 1 order
by sum(o.amount) limit 1

-- sum_filter: row_fanout
select sum(o.amount) filter (where p.paid > 0) as n from {orders} o left join {payments} p on
p.order_id = o.order_id

-- sum_window: row_fanout
select p.payment_id, sum(o.amount) over (partition by o.customer_id) as n from {orders} o left join
{payments} p on p.order_id = o.order_id

-- sum_window_ok:
select o.order_id, p.payment_id, sum(p.paid) over (partition by o.order_id) as n from {orders} o
left join {payments} p on p.order_id = o.order_id

-- sum_later: row_fanout
with a as (select o.amount * 2 - p.paid as v from {orders} o left join {payments} p on p.order_id =
o.order_id), b as (select round(v, 1) as w from a) select sum(w) as n from b

-- sum_later_factor: row_fanout
select sum(o.amount * c.legacy_id) as n from {orders} o left join {payments} p on p.order_id =
o.order_id left join {customers} c on c.customer_id = o.customer_id

-- sum_converted: row_fanout
select sum(o.amount * d.rate) as n from {orders} o left join {dim_customers} d on o.customer_id =
d.customer_id

-- sum_first_only_ok:
with a as (select o.amount, row_number() over (partition by o.order_id order by p.payment_id) as n
from {orders} o left join {payments} p on p.order_id = o.order_id) select sum(case when n = 1 then
amount else 0 end) as total from a

-- sum_fallback_ok:
select sum(coalesce(p.paid, o.amount)) as n from {orders} o left join {payments} p on p.order_id =
o.order_id

-- sum_shared_out_ok:
with a as (select o.amount / count(*) over (partition by o.order_id) as v from {orders} o left join
{payments} p on p.order_id = o.order_id) select sum(v) as n from a

-- sum_of_max_ok:
with a as (select o.order_id, max(o.amount) as v, sum(p.paid) as paid from {orders} o left join
{payments} p on p.order_id = o.order_id group by 1) select sum(v) as a, sum(paid) as b from a

-- sum_after_fake_group: row_fanout
with a as (select o.order_id, o.amount, p.paid from {orders} o left join {payments} p on p.order_id
= o.order_id group by all) select sum(amount) as n from a

-- count_orders: row_fanout
select o.status, count(o.order_id) as n from {orders} o left join {payments} p on p.order_id =
o.order_id group by 1

-- count_distinct_ok:
select o.status, count(distinct o.order_id) as n, count(p.payment_id) as m, count(*) as k from
{orders} o left join {payments} p on p.order_id = o.order_id group by 1

-- reversed_later: row_fanout
with a as (select p.paid, o.amount, o.status from {payments} p left join {orders} o on p.order_id =
o.order_id) select status, sum(amount - paid) as n from a group by 1

-- reversed_flag_ok:
select sum(case when o.status = 'paid' then p.paid end) as a, sum(case when o.amount > 1 then 1 else
0 end) as b from {payments} p left join {orders} o on p.order_id = o.order_id

-- price_list_ok:
select i.order_id, sum(k.price) as list, sum(i.qty * k.price) as n from {items} i join {products} k
using (product_id) group by 1

-- two_children: row_fanout
select o.order_id, sum(p.paid) as a, sum(i.qty) as b from {orders} o left join {payments} p on
p.order_id = o.order_id left join {items} i on i.order_id = o.order_id group by 1

-- children_ok:
select o.order_id, i.item_id, k.price from {orders} o join {items} i using (order_id) join
{products} k using (product_id)

-- half_a_key: row_fanout
select c.customer_id, r.rate from {customers} c join {rates} r using (region)

-- id_of_a_lookup: row_fanout
with d as (select customer_id + 0 as k, rep_id from {dim_customers}) select o.order_id, d.rep_id
from {orders} o left join d on d.k = o.customer_id

-- distinct_ok:
select distinct o.order_id, d.rate from {orders} o left join {dim_customers} d on o.customer_id =
d.customer_id

-- distinct_fake: row_fanout
select distinct o.order_id, d.region from {orders} o left join {dim_customers} d on o.customer_id =
d.customer_id

-- distinct_on_ok:
select distinct on (o.order_id) o.order_id, d.region from {orders} o left join {dim_customers} d on
o.customer_id = d.customer_id order by o.order_id, d.region

-- qualify_fake: row_fanout
select o.order_id, d.region from {orders} o left join {dim_customers} d on o.customer_id =
d.customer_id qualify row_number() over (partition by o.order_id, d.region) = 1

-- qualify_ties: row_fanout
select o.order_id, d.region from {orders} o left join {dim_customers} d on o.customer_id =
d.customer_id qualify rank() over (partition by o.order_id order by d.rate) = 1

-- where_rank_fake: row_fanout
with a as (select o.amount, row_number() over (partition by o.order_id order by p.paid) as n from
{orders} o left join {payments} p on p.order_id = o.order_id) select sum(amount) as total from a
where n <= 2

-- group_dedup_ok:
select o.order_id, max(d.region) as region from {orders} o left join {dim_customers} d on
o.customer_id = d.customer_id group by 1

-- latest_ok:
select o.* from {orders} o join (select customer_id, max(ordered_on) as last from {orders} group by
1) m on o.customer_id = m.customer_id and o.ordered_on = m.last where o.customer_id is not null

-- latest_id_ok:
select o.*, m.n from {orders} o join (select max(order_id) as id, count(*) as n from {orders} group
by customer_id) m on o.order_id = m.id

-- max_fake: row_loss
select o.order_id, m.legacy_id from {orders} o join (select max(customer_id) as id, legacy_id from
{customers} group by 2) m on o.customer_id = m.id

-- filtered_total: row_loss
select o.order_id, t.n from {orders} o join (select order_id, sum(paid) as n from {payments} where
paid > 5 group by 1) t using (order_id)

-- filtered_total_ok:
select o.order_id, t.n from {orders} o join (select order_id, sum(paid) as n from {payments} group
by 1 having sum(paid) > 20) t using (order_id) where o.order_id < 6

-- filtered_in_on: row_loss
select o.order_id, c.region from {orders} o join {customers} c on o.customer_id = c.customer_id and
c.active

-- filtered_in_on_ok:
select o.order_id, c.region from {orders} o join {customers} c on o.customer_id = c.customer_id and
c.active where o.order_id < 8

-- inequality_loss: row_loss
select o.order_id, c.region from {orders} o join {customers} c on o.customer_id = c.customer_id and
o.ordered_on >= c.joined_on

-- interval_ok:
select o.order_id, h.tier from {orders} o left join {history} h on o.customer_id = h.customer_id and
o.ordered_on >= h.since and o.ordered_on < h.until

-- interval_overlap: row_fanout
select o.order_id, h.tier from {orders} o left join {history} h on o.customer_id = h.customer_id and
o.ordered_on between h.since and h.until

-- running_total_ok:
select a.order_id, sum(b.amount) as n from {orders} a join {orders} b on b.ordered_on <=
a.ordered_on group by 1

-- pairs_ok:
select a.item_id, b.item_id as other from {items} a join {items} b on a.order_id = b.order_id and
a.item_id < b.item_id

-- spine_ok:
with s as (select unnest(generate_series(date '2024-01-01', date '2024-01-31', interval 1
day))::date as day) select s.day, o.amount from s join {orders} o on o.ordered_on = s.day

-- spine_model_ok:
select s.day, s.weekday, o.amount from {dates} s join {orders} o on o.ordered_on = s.day

-- spine_range_ok:
select s.day, count(*) as n from {dates} s join {history} h on s.day between h.since and h.until
group by 1

-- spine_crossed_ok:
select s.day, c.customer_id, sum(o.amount) as n from {dates} s cross join {customers} c left join
{orders} o on o.customer_id = c.customer_id and o.ordered_on <= s.day group by 1, 2

-- spine_where: row_loss
select s.day, sum(o.amount) as n from {dates} s left join {orders} o on o.ordered_on = s.day where
o.status = 'paid' group by 1

-- spine_fake: row_loss
with date_spine as (select * from {orders}) select date_spine.order_id, h.tier from date_spine join
{history} h on date_spine.ordered_on = h.since

-- series_fake: row_loss
with s as (select o.* from {orders} o, generate_series(1, 1) g(n)) select s.order_id, c.region from
s join {customers} c using (customer_id)

-- anti_of_cte: row_loss
with j as (select o.order_id from {orders} o join {customers} c on o.customer_id = c.customer_id)
select p.* from {payments} p left join j using (order_id) where j.order_id is null

-- nested_using: row_loss
select payment_id, c.region, amount from {payments} p left join ({orders} o join {customers} c using
(customer_id)) using (order_id)

-- comma_then_using: row_loss
select o.order_id, c.region, r.rate from (select max(rate) as rate, 1 as customer_id from {rates})
r, {orders} o join {customers} c using (customer_id)

-- three_right_ok:
select p.payment_id, c.region from {customers} c right join {orders} o using (customer_id) right
join {payments} p using (order_id)

-- unequal_fan: row_fanout
with d as (select customer_id + 0 as k, rep_id, region from {dim_customers}) select o.order_id,
d.region from {orders} o left join d on d.k = o.customer_id and d.rep_id <> o.amount

-- later_orders_ok:
select c.customer_id, o.order_id from {customers} c join {orders} o on o.customer_id = c.customer_id
and o.ordered_on > c.joined_on

-- copies: row_fanout
with s as (select order_id, 'ups' as carrier from {payments}) select o.order_id, s.carrier from
{orders} o left join s using (order_id)

-- takes_nothing: row_fanout
select o.* from {orders} o left join {payments} p on p.order_id = o.order_id

-- numbers_ok:
select n.i, c.region from range(9) n(i) join {customers} c on c.customer_id = n.i

-- month_spine_ok:
with m as (select distinct date_trunc('month', day) as month from (select
unnest(generate_series(date '2023-11-01', date '2024-03-01', interval 1 day)) as day)), t as (select
date_trunc('month', ordered_on) as month, sum(amount) as n from {orders} group by 1) select m.month,
t.n from m join t using (month)

-- spine_left_rows_ok:
select s.day, p.paid from {dates} s left join (select date '2024-01-01' + order_id as day, paid from
{payments}) p using (day)

-- sum_interval: row_fanout
select sum(to_days(o.amount)) as n from {orders} o left join {payments} p on p.order_id = o.order_id

-- sum_cast: row_fanout
select sum(cast(coalesce(o.amount, 0) as decimal(9, 2)) / 100) as n from {orders} o left join
{payments} p on p.order_id = o.order_id

-- sum_if: row_fanout
select sum(if(p.paid > 0, o.amount, 0)) as n from {orders} o left join {payments} p on p.order_id =
o.order_id

-- sum_one_match_ok:
select sum(case when p.payment_id in (1, 4, 7) then o.amount end) as n from {orders} o left join
{payments} p on p.order_id = o.order_id

-- sum_distinct_rows_ok:
with a as (select distinct o.order_id, o.amount from {orders} o left join {payments} p on p.order_id
= o.order_id) select sum(amount) as n from a

-- sum_after_qualify_ok:
with a as (select o.amount from {orders} o left join {payments} p on p.order_id = o.order_id qualify
row_number() over (partition by o.order_id order by p.paid) = 1) select sum(amount) as n from a

-- sum_before_qualify: row_fanout
select o.order_id, sum(o.amount) over () as n from {orders} o left join {payments} p on p.order_id =
o.order_id qualify row_number() over (partition by o.order_id order by p.paid) = 1

-- sum_named_window: row_fanout
select p.payment_id, sum(o.amount) over w as n from {orders} o left join {payments} p on p.order_id
= o.order_id window w as (partition by o.status)

-- sum_rollup: row_fanout
select o.status, sum(o.amount) as n from {orders} o left join {payments} p on p.order_id =
o.order_id group by rollup (o.status)

-- sum_second_reader: row_fanout
with j as (select o.order_id, o.amount, p.payment_id from {orders} o left join {payments} p on
p.order_id = o.order_id) select j.*, (select sum(amount) from j) as n from j

-- sum_joined_cte: row_fanout
with j as (select o.customer_id, o.amount from {orders} o left join {payments} p on p.order_id =
o.order_id) select c.region, sum(j.amount) as n from {customers} c left join j using (customer_id)
group by 1

-- sum_preaggregated_ok:
select sum(o.amount) as a, sum(t.n) as b from {orders} o left join (select order_id, sum(paid) as n
from {payments} group by 1) t using (order_id)

-- sum_total_repeated: row_fanout
select sum(t.n) as b from {orders} o left join (select customer_id, sum(amount) as n from {orders}
group by 1) t using (customer_id)

-- share_of_total_ok:
select o.status, sum(o.amount / t.n) as b from {orders} o left join (select customer_id, sum(amount)
as n from {orders} group by 1) t using (customer_id) group by 1

-- avg_fan: row_fanout
select avg(o.amount) as n from {orders} o left join {payments} p on p.order_id = o.order_id

-- reversed_having: row_fanout
select o.status from {payments} p left join {orders} o on p.order_id = o.order_id group by 1 having
sum(o.amount) > 10

-- reversed_window: row_fanout
select p.payment_id, sum(o.amount) over (partition by o.status) as n from {payments} p left join
{orders} o on p.order_id = o.order_id

-- reversed_max_ok:
select p.order_id, max(o.amount) - sum(p.paid) as due from {payments} p left join {orders} o on
p.order_id = o.order_id group by 1

-- reversed_by_kind: row_fanout
select p.paid > 10 as large, sum(o.amount) as n from {payments} p left join {orders} o on p.order_id
= o.order_id group by 1

-- count_star_lookup: row_fanout
select count(*) as n from {orders} o left join {dim_customers} d on o.customer_id = d.customer_id

-- max_only_ok:
select max(o.amount) as n, count(distinct d.region) as m from {orders} o left join {dim_customers} d
on o.customer_id = d.customer_id

-- qualify_other: row_fanout
select o.order_id, d.region from {orders} o left join {dim_customers} d on o.customer_id =
d.customer_id qualify count(*) over () > 0

-- group_fake: row_fanout
select o.order_id, d.region, max(o.amount) as n from {orders} o left join {dim_customers} d on
o.customer_id = d.customer_id group by 1, 2

-- dedup_first_loss: row_loss
select o.order_id, c.region from {orders} o join (select * from {customers} qualify row_number()
over (partition by customer_id order by legacy_id) = 1) c using (customer_id)

-- dedup_first_fake: row_fanout
select o.order_id, d.region from {orders} o left join (select distinct customer_id, region from
{dim_customers}) d using (customer_id)

-- first_orders_ok:
with r as (select order_id, row_number() over (partition by customer_id order by ordered_on) as n
from {orders}) select o.*, r.n from {orders} o join r on r.order_id = o.order_id and r.n = 1

-- max_ties: row_fanout
select c.customer_id, d.region from {customers} c join (select customer_id, max(rate) as rate from
{dim_customers} group by 1) m using (customer_id) left join {dim_customers} d on d.customer_id =
c.customer_id and d.rate = m.rate where c.customer_id < 5

-- or_join_loss: row_loss
select o.order_id, c.region from {orders} o join {customers} c on o.customer_id = c.customer_id or
o.customer_id = c.legacy_id

-- on_subquery_loss: row_loss
select o.order_id, c.region from {orders} o join {customers} c on o.customer_id = c.customer_id and
c.legacy_id = (select max(legacy_id) from {customers} x where x.customer_id = o.customer_id)

-- on_true_loss: row_loss
select o.order_id, c.region from {orders} o join {customers} c on true where c.customer_id =
o.customer_id

-- implicit_lateral_ok:
select o.order_id, l.n from {orders} o, (select count(*) as n from {payments} p where p.order_id =
o.order_id) l

-- values_loss: row_loss
select o.order_id, v.label from {orders} o join (values ('paid', 'Paid')) v(status, label) using
(status)

-- left_then_inner: row_loss
select o.order_id, r.rate from {orders} o left join {customers} c using (customer_id) join {rates} r
on r.region = c.region and r.yr = 2024

-- split_readers_ok:
with j as (select o.order_id, c.region from {orders} o left join {customers} c using (customer_id))
select * from j where region = 'EU' union all select * from j where region is distinct from 'EU'

-- one_reader_filters: row_loss
with j as (select o.order_id from {orders} o join {customers} c on o.customer_id = c.customer_id)
select * from j where order_id < 8 union all select * from j

-- exists_loss: row_loss
select * from {rates} where exists (select 1 from {orders} o join {customers} c on o.customer_id =
c.customer_id)

-- except_loss: row_loss
select order_id from {orders} except select o.order_id from {orders} o join {customers} c on
o.customer_id = c.customer_id

-- recursive_lookup: row_loss
with recursive r(id, region) as (select 1, 'EU' union all select o.order_id, c.region from r join
{orders} o on o.order_id = r.id + 1 join {customers} c on c.customer_id = o.customer_id) select *
from r

-- nested_with_sum: row_fanout
select sum(v) as n from (with a as (select * from {orders}), b as (select o.amount as v from a o
left join {payments} p using (order_id)) select * from b) x

-- cte_columns_sum: row_fanout
with a(x, y) as (select o.amount, p.paid from {orders} o left join {payments} p on p.order_id =
o.order_id) select sum(z.u) as n from a z(u, w)

-- struct_sum: row_fanout
select sum(s.a) as n from (select struct_pack(a := o.amount) as s from {orders} o left join
{payments} p on p.order_id = o.order_id)

-- bands_ok:
select o.order_id, b.name from {orders} o join (values ('low', 0, 50), ('high', 51, 999)) b(name,
lo, hi) on o.amount between b.lo and b.hi

-- bands_overlap: row_fanout
select o.order_id, b.name from {orders} o join (values ('low', 0, 50), ('high', 50, 999)) b(name,
lo, hi) on o.amount between b.lo and b.hi

-- self_manager_loss: row_loss
select a.order_id, b.amount from {orders} a join {orders} b on b.order_id = a.customer_id

-- positional_ok:
select o.order_id, c.region from {orders} o positional join {customers} c

-- quoted_alias_loss: row_loss
select "My O".order_id, "C c".region from {orders} "My O" join (select * from {customers} where
legacy_id > 101) "C c" on "My O".customer_id = "C c".customer_id

-- only_lookup_columns: row_fanout
select d.region from {orders} o left join {dim_customers} d on o.customer_id = d.customer_id

-- listed_values_ok:
select distinct d.region from {orders} o left join {dim_customers} d on o.customer_id =
d.customer_id

-- reversed_avg: row_fanout
select avg(o.amount) as n from {payments} p left join {orders} o on p.order_id = o.order_id

-- reversed_cast_flag_ok:
select c.region, sum(c.active::int) as n from {orders} o left join {customers} c using (customer_id)
group by 1

-- wrong_column_never_matches: never_matches
select o.order_id, c.region from {orders} o left join {customers} c on o.customer_id = c.legacy_id

-- letter_case_never_matches: never_matches
select c.customer_id, r.label from {customers} c left join (select 'eu' as region, 'Europe' as label) r on r.region = c.region

-- no_match_in_an_empty_side:
select o.order_id, c.region from {orders} o left join (select * from {customers} where region = 'XX') c on o.customer_id = c.customer_id

-- filter_in_another_case: dead_branch
select order_id from {orders} where status in ('new', 'PAID')

-- branch_with_a_space: dead_branch
select case region when 'EU ' then 1 else 0 end as is_eu from {customers}

-- lowered_against_capitals: dead_branch
select customer_id from {customers} where lower(region) = 'EU'

-- both_spellings_listed:
select order_id from {orders} where status in ('paid', 'PAID', 'returned')

-- running:
select order_id, customer_id, sum(amount) over (partition by customer_id order by ordered_on) as so_far, sum(amount) over (partition by customer_id) as lifetime from {orders}

-- sum_of_a_running_total: summed_twice
select customer_id, sum(so_far) as total from {running} group by 1

-- sum_of_a_partition_total: summed_twice
with renamed as (select customer_id, lifetime as value from {running}) select sum(value * 2) as total from renamed

-- sum_of_one_row_each:
select order_id, sum(so_far) as total from {running} group by 1

-- order_payments:
select p.payment_id, o.order_id, o.amount, p.paid from {payments} p left join {orders} o on o.order_id = p.order_id

-- passed_on:
select payment_id, amount as order_value, paid from {order_payments}

-- sum_two_models_down: summed_twice
select sum(order_value) as revenue from {passed_on}

-- sum_at_its_own_grain:
select sum(paid) as paid from {passed_on}

-- reversed_regrouped_ok:
with g as (select o.order_id, o.amount, sum(p.paid) as paid from {payments} p left join {orders} o
on p.order_id = o.order_id group by 1, 2) select sum(amount) as a, sum(paid) as b from g

-- reversed_regrouped_later_ok:
with j as (select p.order_id, o.status, o.amount, p.paid from {payments} p left join {orders} o using
(order_id)), g as (select order_id, status, max(amount) as amount from j group by all)
select status, sum(amount) as n from g group by 1

-- reversed_distinct_ok:
with g as (select distinct o.order_id, o.amount from {payments} p left join {orders} o on p.order_id
= o.order_id) select sum(amount) as n from g

-- reversed_regrouped_too_finely: row_fanout
with g as (select o.order_id, o.amount, p.paid from {payments} p left join {orders} o on p.order_id
= o.order_id group by 1, 2, 3) select sum(amount) as n from g

-- regrouped_by_both_sides_ok:
with g as (select o.order_id, o.amount, d.rate from {orders} o left join {dim_customers} d using
(customer_id) group by 1, 2, 3) select sum(amount) as n from g

-- regrouped_two_models_down_ok:
with g as (select order_id, amount from {order_payments} group by 1, 2) select sum(amount) as n from g

-- average_of_one_row_ok:
with g as (select o.order_id, avg(o.amount) as a, sum(o.amount) / count(*) as b from {orders} o left
join {payments} p using (order_id) group by 1) select sum(a) as a, sum(b) as b from g

-- average_of_several_rows: row_fanout
select o.customer_id, sum(o.amount) / count(*) as n from {orders} o left join {payments} p using
(order_id) group by 1

-- regrouped_after_two_joins_ok:
with g as (select o.order_id, o.amount from {items} i left join {payments} p on p.order_id =
i.order_id left join {orders} o on o.order_id = i.order_id group by 1, 2) select sum(amount) as n from g

-- regrouped_then_repeated_again: row_fanout
with g as (select o.order_id, o.amount from {payments} p left join {orders} o on p.order_id =
o.order_id group by 1, 2) select sum(amount) as n from g left join {items} i using (order_id)

-- inner_sum_unused_ok:
with g as (select o.order_id, sum(o.amount) as amount, sum(p.paid) as paid from {orders} o left join
{payments} p using (order_id) group by 1), h as (select * from g) select order_id, paid from h

-- inner_sum_only_filters: row_fanout
with g as (select o.order_id, sum(o.amount) as amount, sum(p.paid) as paid from {orders} o left join
{payments} p using (order_id) group by 1), h as (select * from g) select paid from h where amount > 15

-- inner_sum_used_through_a_union: row_fanout
with g as (select o.order_id, sum(o.amount) as amount from {orders} o left join {payments} p using
(order_id) group by 1), u as (select 0 as id, 0 as n union all select * from g) select n from u

-- max_by_child_then_summed: row_fanout
with g as (select p.payment_id, max(o.amount) as amount from {payments} p left join {orders} o using
(order_id) group by 1) select sum(amount) as n from g

-- min_by_child_summed_by_status: row_fanout
with g as (select p.payment_id, min(o.amount) as amount, any_value(o.status) as status from {payments}
p left join {orders} o using (order_id) group by 1) select status, sum(amount) as n from g group by 1

-- max_by_parent_then_summed_ok:
with g as (select p.order_id, max(o.amount) as amount, sum(p.paid) as paid from {payments} p left join
{orders} o using (order_id) group by 1) select sum(amount) as n, sum(paid) as paid from g

-- rollup_by_child: row_fanout
select p.payment_id, sum(o.amount) as n from {payments} p left join {orders} o using (order_id)
group by rollup (p.payment_id)

-- one_grouping_set_repeats: row_fanout
select p.payment_id, o.status, sum(o.amount) as n from {payments} p left join {orders} o using
(order_id) group by grouping sets ((p.payment_id), (o.status))

-- rollup_within_child_ok:
select p.payment_id, o.status, sum(o.amount) as n from {payments} p left join {orders} o using
(order_id) group by p.payment_id, rollup (o.status)

-- cube_of_child_amounts_ok:
select o.status, p.order_id, sum(p.paid) as n from {payments} p left join {orders} o using (order_id)
group by cube (o.status, p.order_id)

-- status_rollup:
select status, grouping(status) as level, sum(amount) as amount from {orders} group by rollup (status)

-- subtotals_summed: summed_twice
select sum(amount) as n from {status_rollup}

-- cube_counts_summed_by_one_key: summed_twice
with g as (select status, ordered_on, count(*) as n from {orders} group by cube (1, 2))
select status, sum(coalesce(n, 0)) as n from g where status is not null group by 1

-- subtotals_left_out_ok:
select sum(amount) as n, sum(amount * length(status)) as m from {status_rollup} where level = 0

-- subtotals_kept_apart_ok:
select sum(case when status is null then amount else 0 end) as whole,
sum(amount) filter (where status is not null) as parts from {status_rollup}
