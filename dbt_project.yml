name: dex
version: "0.1.0"
config-version: 2
require-dbt-version: [">=1.10.8", "<3.0.0"]

macro-paths: [macros]
model-paths: [models]
# The default, tests/, holds the pytest suite.
test-paths: []
