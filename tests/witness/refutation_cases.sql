-- Each case is a verdict and a name, the SQL before, and the SQL after. `a => b` edits the first.

-- differs: a null falls into the other branch
select show_id, case when price > 25 then 'dear' else 'cheap' end as band from {shows}
> 25 then 'dear' else 'cheap' => <= 25 then 'cheap' else 'dear'

-- differs: a join repeats what IN did not
select show_id from {shows} where show_id in (select show_id from {tickets} where buyer = 'b1')
select s.show_id from {shows} s join {tickets} t on t.show_id = s.show_id where t.buyer = 'b1'

-- differs: the same month of another year
select min(starts_at) as first_at, count(*) as n from {shows} group by date_trunc('month', starts_at)
date_trunc('month', starts_at) => extract(month from starts_at)

-- differs: a share of a parent's total
select t.ticket_id, s.total - t.qty as rest from {tickets} t join {sold} s on s.show_id = t.show_id
s.total - => s.most -

-- differs: an unmatched row
select s.show_id, v.city from {shows} s left join {venues} v on s.venue_id = v.venue_id
left join => join

-- differs: a count of a column
select show_id, count(*) as n from {tickets} group by 1
count(*) => count(buyer)

-- differs: two sums made one
select show_id, sum(qty) - sum(discount) as net from {tickets} group by 1
sum(qty) - sum(discount) => sum(qty - discount)

-- differs: no row to count
select s.show_id, count(t.ticket_id) as n from {shows} s left join {tickets} t on s.show_id = t.show_id group by 1
with sold as (select show_id, count(*) as n from {tickets} group by 1) select s.show_id, sold.n from {shows} s left join sold on s.show_id = sold.show_id

-- differs: a third accepted value
select show_id from {shows} where status = 'closed'
= 'closed' => <> 'open'

-- differs: NOT IN meets a null
select venue_id from {venues} v where not exists (select 1 from {shows} s where s.venue_id = v.venue_id and s.status <> 'open')
select venue_id from {venues} where venue_id not in (select venue_id from {shows} where status <> 'open')

-- differs: rank keeps both rows of a tie
select show_id from (select *, row_number() over (partition by venue_id order by starts_at desc) as n from {shows}) r where n = 1
row_number => rank

-- differs: the time of day at a date's end
select show_id from {shows} where starts_at >= '2025-03-01' and starts_at < '2025-04-01'
< '2025-04-01' => <= '2025-03-31'

-- differs: a fraction between two whole numbers
select show_id from {shows} where price > 25
> 25 => >= 26

-- differs: a boundary of something computed
select ticket_id from {tickets} where qty * 4 - 20 > 100
> 100 => >= 100

-- differs: a boundary of a count
select show_id from {tickets} group by 1 having count(*) > 10
> 10 => >= 10

-- differs: a boundary of an age
select show_id from {shows} where starts_at > current_date - interval '30 days'
starts_at > current => starts_at >= current

-- differs: a negative number
select ticket_id, abs(qty) as n from {tickets}
abs(qty) => qty

-- differs: empty text
select ticket_id, coalesce(nullif(buyer, ''), 'nobody') as who from {tickets}
nullif(buyer, '') => buyer

-- differs: letter case
select venue_id from {venues} where lower(city) = 'york'
lower(city) => city

-- differs: the length of a text
select venue_id, left(city, 12) as short from {venues}
12 => 13

-- differs: an empty input
select coalesce(sum(qty), 0) as n from {tickets}
coalesce(sum(qty), 0) => sum(qty)

-- differs: a unique column repeats its nulls
select distinct code from {venues}
distinct code => code

-- differs: a name is no key
select distinct note_id from {notes}
distinct note_id => note_id

-- differs: rounding before a sum
select round(cast(sum(discount) as numeric)) as d from {tickets}
round(cast(sum(discount) as numeric)) => sum(round(cast(discount as numeric)))

-- differs on postgres: integer division
select ticket_id, qty / 2.0 as half from {tickets}
2.0 => 2

-- differs on postgres: nulls come first in a descending order
select show_id, rank() over (order by price desc) as n from {shows}
desc => desc nulls last

-- differs on duckdb: a macro that only the user's database has
select ticket_id from {tickets} where doubled(qty) > 0
> 0 => >= 0

-- differs: an edit far from the result
with dear as (select * from {shows} where price > 90 and status = 'open'), sold as (select t.show_id, sum(t.qty) as n from {tickets} t join dear using (show_id) where t.buyer like 'vip%' group by 1 having count(*) > 1), placed as (select s.show_id, v.city, n from sold join {shows} s using (show_id) join {venues} v using (venue_id) where v.capacity > 500 and v.city = 'York') select city, sum(n) as n from placed join {notes} on note_id = show_id where body = 'final' group by 1
> 90 => >= 90

-- same: a tie broken another way
select show_id from (select *, row_number() over (partition by venue_id order by starts_at, show_id desc) as n from {shows}) r where n = 1
, show_id desc) => )

-- same: a limit through a tie
select show_id from {shows} order by price, show_id desc limit 1
, show_id desc limit =>  limit

-- same: the order of a list
select string_agg(buyer, ',' order by buyer desc) as buyers from {tickets}
 order by buyer desc) => )

-- same: chance and the clock
select show_id, random() as r, now() as t from {shows} where price > 1
price > 1 => 1 < price

-- same: a random filter
select show_id from {shows} where random() < 0.5
random() < 0.5 => 0.5 > random()

-- same: float rounding
select show_id, price / 3 * 0.7 as p from {shows}
price / 3 * 0.7 => 0.7 * price / 3

-- same: a foreign key
select t.ticket_id, s.status from {tickets} t left join {shows} s on t.show_id = s.show_id
left join => join

-- same: accepted values
select show_id from {shows} where status in ('closed', 'cancelled')
in ('closed', 'cancelled') => <> 'open'

-- same: a singular test
select venue_id from {venues} where capacity > 0
capacity > 0 => true

-- same: the parent's filter
select ticket_id from {paid} where qty > 0
qty > 0 => true

-- same: the parent's formula
select ticket_id from {paid} where qty > 5
qty > 5 => is_large

-- same: the parent's function
select ticket_id, lower(buyer) as buyer from {paid}
lower(buyer) => buyer

-- same: a foreign key that the parent hands on
select p.ticket_id, s.status from {paid} p left join {shows} s on p.show_id = s.show_id
left join => join
