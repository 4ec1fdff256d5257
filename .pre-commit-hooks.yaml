- id: dbt-dex
  name: dbt-dex (reads no data)
  description: Check the staged change to a dbt project, with no warehouse.
  entry: dbt-dex-hook
  language: python
  # Newer dbt-core downloads a program while it installs.
  additional_dependencies: ["dbt-core<1.12", dbt-duckdb]
  # The hook narrows these to the folders that dbt reads.
  files: \.(sql|py|csv|jinja|ya?ml)$
  exclude: (^|/)\.
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0
  verbose: true
