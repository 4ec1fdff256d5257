PYTHON ?= python3
STAMP := .venv/.installed
PARSERS := tests/node/node_modules/.installed
LOWEST := .venv-lowest
WORKERS ?= 2
PARALLEL := -n $(WORKERS) --dist loadfile
PYTEST := .venv/bin/pytest $(PARALLEL)
UNMARKED := not slow and not postgres and not node and not browser and not spark and not trino and not bigquery and not snowflake and not dbt2 and not install and not workflow
# The tests that lean on dbt's private API or on a library with a lower bound.
ON_LOWEST ?= tests/backends/test_private.py tests/core tests/doors/test_front_doors.py \
	$(addprefix tests/commands/,docs scaffold mutate/test_mutate_killers.py mutate/test_suggest.py)
# Those that lean on sqlglot. They keep today's DuckDB, since it is their oracle.
ON_SQLGLOT ?= tests/sql tests/semantics tests/project tests/patches tests/test_gates.py \
	tests/macros/test_warehouses.py tests/commands/mutate/test_operators.py

# dbt 2, and the folder of the DuckDB library that it would otherwise download. Set either to use your own.
DEX_DBT2 ?= $(CURDIR)/.venv-dbt2/bin/dbt
DUCKDB_LIB ?= $(CURDIR)/.venv-libduckdb/lib
WITH_DBT2 := DBT_DISABLE_VERSION_CHECK=true DEX_DBT2="$(DEX_DBT2)" LD_LIBRARY_PATH="$(DUCKDB_LIB)"
ON_DBT2 := cd integration_tests && PATH="$(dir $(DEX_DBT2)):$$PATH" DEX_DUCKDB_PATH=shop2.duckdb $(WITH_DBT2)

# The folder of actionlint, shellcheck and jq. Set it to use your own.
LINTERS ?= $(CURDIR)/.venv-linters/bin

export DO_NOT_TRACK := 1

.PHONY: demo demo-dbt2 test-dbt2 install parsers test test-lowest test-install test-marked test-spark test-trino test-bigquery test-snowflake test-workflow test-all lint types generated snapshots

demo: $(STAMP)
	cd integration_tests && ../.venv/bin/dbt deps --quiet
	cd integration_tests && ../.venv/bin/dbt build --quiet
	cd integration_tests && ../.venv/bin/dbt run-operation dex_profile
	cd integration_tests && ../.venv/bin/dbt run-operation dex_check --args '{fail_on: never}'
	cd integration_tests && ../.venv/bin/dbt run-operation dex_trace --args '{column: daily_revenue.revenue}'
	cd integration_tests && ../.venv/bin/dbt run-operation dex_snapshot
	cd integration_tests && ../.venv/bin/dbt run-operation dex_diff --vars '{large_basket: 60}'
	cd integration_tests && ../.venv/bin/dbt run-operation dex_diff --vars '{active_if: " = true", parcels_by: order_id}'
	cd integration_tests && ../.venv/bin/dbt run-operation dex_mutate --args '{select: orders, suggest_tests: target/suggested}'

demo-dbt2: $(STAMP) | $(DEX_DBT2) $(DUCKDB_LIB)
	$(ON_DBT2) dbt deps --quiet
	$(ON_DBT2) dbt build --quiet --exclude-resource-type unit_test
	$(ON_DBT2) dbt run-operation dex_profile
	$(ON_DBT2) ../.venv/bin/dbt-dex check --fail-on never
	$(ON_DBT2) ../.venv/bin/dbt-dex trace daily_revenue.revenue
	$(ON_DBT2) ../.venv/bin/dbt-dex mutate --select orders --suggest-tests target/suggested

install: $(STAMP)

parsers: $(PARSERS)

test: $(STAMP)
	$(PYTEST) -m "$(UNMARKED)"

test-lowest: $(LOWEST)/.installed .venv-sqlglot/.added
	$(LOWEST)/bin/pytest $(PARALLEL) -m "$(UNMARKED)" $(ON_LOWEST)
	PYTHONPATH="$(CURDIR)/.venv-sqlglot" $(PYTEST) -m "$(UNMARKED)" $(ON_SQLGLOT)

test-install: $(STAMP)
	.venv/bin/pytest tests/doors/test_install.py

test-marked: $(STAMP) $(PARSERS)
	scripts/with-postgres $(PYTEST) -m "slow or postgres or node or browser"

test-spark: $(STAMP) .venv-spark/.added
	@command -v java >/dev/null || { echo "Java 17 or later is needed." >&2; exit 1; }
	PYTHONPATH="$(CURDIR)/.venv-spark" .venv/bin/pytest -m spark tests/backends/test_engines.py

test-trino: $(STAMP) .venv-trino/.added
	PYTHONPATH="$(CURDIR)/.venv-trino" scripts/with-trino .venv/bin/pytest -m trino tests/backends/test_engines.py

test-bigquery: $(STAMP) .venv-bigquery/.added
	PYTHONPATH="$(CURDIR)/.venv-bigquery" .venv/bin/pytest tests/backends/test_bigquery.py tests/backends/test_zetasql.py

test-snowflake: $(STAMP) .venv-snowflake/.added .venv-fakesnow/.added
	PYTHONPATH="$(CURDIR)/.venv-snowflake" .venv/bin/pytest tests/backends/test_snowflake.py

test-dbt2: $(STAMP) | $(DEX_DBT2) $(DUCKDB_LIB)
	$(WITH_DBT2) $(PYTEST) -m dbt2 tests/dbt2

test-workflow: $(STAMP) | $(LINTERS)
	PATH="$$PATH:$(LINTERS)" .venv/bin/pytest tests/commands/init

# The first two use all workers. Each of the rest mostly waits for one process.
test-all: test test-marked
	$(MAKE) --jobs $(WORKERS) --output-sync=target test-install test-lowest test-dbt2 test-bigquery test-spark test-trino test-snowflake test-workflow

lint: $(STAMP)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-cache

generated: $(STAMP)
	.venv/bin/python scripts/generate.py

snapshots: $(STAMP)
	DEX_REWRITE_SNAPSHOTS=1 .venv/bin/pytest tests/rules/test_examples.py -k "test_examples and not has_"
	DEX_REWRITE_SNAPSHOTS=1 .venv/bin/pytest tests/test_manual_output.py

types: $(STAMP)
	.venv/bin/mypy

$(STAMP): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	.venv/bin/python -m compileall -q python
	touch $@

$(LOWEST)/.installed: pyproject.toml tests/lowest-requirements.txt
	test -x $(LOWEST)/bin/pip || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check -r tests/lowest-requirements.txt -e .
	touch $@

.venv-%/.added: tests/%-requirements.txt | $(STAMP)
	.venv/bin/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(@D) -r $<
	touch $@

$(CURDIR)/.venv-dbt2/bin/dbt:
	$(PYTHON) -m venv .venv-dbt2
	.venv-dbt2/bin/pip install --quiet --disable-pip-version-check dbt==2.0.0rc196

$(CURDIR)/.venv-libduckdb/lib:
	@command -v micromamba >/dev/null || { echo "micromamba is needed, or DuckDB 1.5's library in DUCKDB_LIB." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(@D) --channel conda-forge libduckdb=1.5.1

$(CURDIR)/.venv-linters/bin:
	@command -v micromamba >/dev/null || { echo "micromamba is needed, or actionlint, shellcheck and jq in LINTERS." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(@D) --channel conda-forge actionlint=1.7.12 shellcheck=0.11.0 jq

$(PARSERS): tests/node/package.json
	@command -v npm >/dev/null || { echo "Node.js 20 or later is needed, with npm." >&2; exit 1; }
	cd tests/node && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@
