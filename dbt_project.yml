name: dex
version: "0.2.0"
config-version: 2
require-dbt-version: [">=1.10.8", "<3.0.0"]

macro-paths: [macros]
model-paths: [models]
# The default, tests/, holds the pytest suite. dbt 2 falls back on it when the list is empty, so
# this names a folder that does not exist.
test-paths: [no_dbt_tests]
