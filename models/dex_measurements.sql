{{ config(enabled=dex._models_enabled(), materialized='table', schema='dex') }}

{{ dex._measurements_sql() }}
