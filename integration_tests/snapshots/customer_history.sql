{% snapshot customer_history %}

{{ config(schema='snapshots', unique_key='customer_id', strategy='timestamp', updated_at='updated_at') }}

select
    customer_id,
    segment,
    updated_at
from {{ ref('stg_customers') }}

{% endsnapshot %}
