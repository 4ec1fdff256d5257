with sales as (
    select
        product_id,
        sum(quantity) as units_sold,
        sum(line_amount) as sales_amount,
        sum(line_amount - line_cost) as margin
    from {{ ref('int_order_lines') }}
    group by product_id
)

select
    products.product_id,
    products.title,
    products.category,
    coalesce(sales.units_sold, 0) as units_sold,
    coalesce(sales.sales_amount, 0) as sales_amount,
    cast(sales.margin / nullif(sales.sales_amount, 0) as decimal(12, 4)) as margin_rate,
    rank() over (
        partition by products.category
        order by coalesce(sales.sales_amount, 0) desc
    ) as category_rank
from {{ ref('stg_products') }} as products
left join sales
    on products.product_id = sales.product_id
where products.is_active{{ var('active_if', '') }}
