shop:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: "{{ env_var('DEX_DUCKDB_PATH', 'shop.duckdb') }}"
      schema: analytics
      threads: 2
      config_options:
        autoinstall_known_extensions: false
    postgres:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('DEX_PG_PORT', '5432') | as_number }}"
      user: dex
      password: ""
      dbname: "{{ env_var('DEX_PG_DATABASE', 'dex') }}"
      schema: analytics
      threads: 2
