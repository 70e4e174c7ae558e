# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
APART := dbt fakesnow bqemulator moto judges
PACKAGES_dbt := "dbt-core<1.12" dbt-duckdb
PACKAGES_fakesnow := "fakesnow[server]" "snowflake-connector-python<5"
PACKAGES_bqemulator := bqemulator numpy google-cloud-bigquery duckdb==1.5.5 duckdb-extensions duckdb-extension-spatial
PACKAGES_moto := "moto[server]"
PACKAGES_judges := zetasql maxdop pyarrow

.PHONY: demo test test-engines lint benchmark

demo: .venv/.with-core
	mkdir -p demo
	$(BIN)/python -c "import duckdb; duckdb.connect('demo/shop.duckdb').execute(open('sql/shop.sql').read()).close()"
	$(BIN)/pilz train config/shop.yaml
	$(BIN)/pilz score config/shop.yaml --as-of 2026-06-29
	$(BIN)/pilz export config/shop.yaml --dialect duckdb --out demo/shop.sql
	$(BIN)/pilz report config/shop.yaml --out demo/report.html
	@# The manual's examples of a label column read this second warehouse.
	$(BIN)/python -c "import duckdb; duckdb.connect('demo/warehouse.duckdb').execute(open('sql/warehouse.sql').read()).close()"
	$(BIN)/pilz train config/churn.yaml > demo/churn.txt
	$(BIN)/pilz train config/events.yaml > demo/events.txt

test: .venv/.with-test
	$(BIN)/pytest -n 2 -m "not servers"

test-engines: .venv/.with-test .venv/.with-test-engines $(APART:%=.venv/%/.installed) .venv/trino
	PATH="$$PATH:$(CURDIR)/.venv/dbt/bin" $(BIN)/pytest -n 2 --dist loadgroup -m servers

lint: .venv/.with-lint .venv/.with-test .venv/.with-test-engines
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.with-benchmark .venv/.with-test-engines .venv/trino
	$(BIN)/python -m benchmarks $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.with-core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# Apart, since each pins libraries that Pilz or Spark also needs.
.venv/%/.installed: | $(BIN)/python
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/pip install --quiet $(PACKAGES_$*)
	touch $@

.venv/trino: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --override-channels -c conda-forge trino-server
