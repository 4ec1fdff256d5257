{{ config(materialized='incremental', unique_key='movement_id', on_schema_change='fail') }}

with movements as (
    select
        'payment-' || payment_id as movement_id,
        order_id,
        'payment' as kind,
        amount,
        paid_at as moved_at
    from {{ ref('stg_payments') }}

    union all

    select
        'refund-' || payment_id as movement_id,
        order_id,
        'refund' as kind,
        -amount as amount,
        refunded_at as moved_at
    from {{ ref('stg_payments') }}
    where refunded_at is not null
)

select
    movement_id,
    order_id,
    kind,
    amount,
    moved_at
from movements
{% if is_incremental() %}
where moved_at >= (select max(loaded.moved_at) from {{ this }} as loaded)
{% endif %}
