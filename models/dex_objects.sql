{{ config(enabled=dex._models_enabled(), materialized='table', schema='dex') }}

{{ dex._table_sql('objects', ref('dex', 'dex_measurements')) }}
