PYTHON ?= python3
PORT ?= 3000
WORKERS ?= 3

# Each test server is a new process, and compiling the source again for each would take longest.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
ON_SQLITE := env -u DATABASE_URL
PYTEST := $(BIN)/pytest -q
# CORE=1 repeats on PostgreSQL only the tests marked `sql`, and not all that `make test` has run.
ON_POSTGRES := $(if $(CORE),(sql or postgres or sandbox or redis or initdb or pgbouncer) and )

.PHONY: run install node-packages model test check lint check-sqlite check-postgres check-model check-run format constraints benchmark
.NOTPARALLEL:

run: .venv/installed-to-run
	$(BIN)/agentserve dev examples --port $(PORT)

install: .venv/installed-to-develop

node-packages: tests/node/node_modules/installed

model: .venv/installed-to-develop
	$(BIN)/python -P -m agentserve.providers.local

test: install
	$(ON_SQLITE) $(PYTEST) -n $(WORKERS)

check: test lint check-sqlite check-postgres check-model check-run

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(ON_SQLITE) $(BIN)/mypy
	@# As one package, since by path every template would be the module `agent`.
	$(ON_SQLITE) $(BIN)/mypy --package examples --exclude /fixtures/
	$(BIN)/lint-imports
	$(ON_SQLITE) $(BIN)/python manage.py makemigrations --check --dry-run

check-sqlite: install node-packages
	$(ON_SQLITE) $(PYTEST) --full -n $(WORKERS) -m "(browser or node or packaging or (sandbox and sqlite)) and not (postgres or real_model)"

check-postgres: export DATABASE_URL := $(or $(value DATABASE_URL),postgresql://postgres@127.0.0.1/postgres)
check-postgres: install
	$(PYTEST) --full -n $(WORKERS) -m "$(ON_POSTGRES)not (sqlite or real_model or packaging or browser or node or standalone)"

# One test at a time, because the model takes every core.
check-model: model
	$(ON_SQLITE) $(PYTEST) --full tests/test_real_model.py tests/test_real_vision.py tests/test_real_shop.py

check-run: install
	$(ON_SQLITE) $(PYTEST) --full tests/test_make_run.py

benchmark: install
	$(BIN)/python -m benchmarks.compare $(ARGS)

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Keeps the pins that still fit. UPGRADE=1 moves them all to the newest releases.
constraints: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate $(if $(UPGRADE),--upgrade) --output-file constraints.txt

tests/node/node_modules/installed: tests/node/package.json
	cd tests/node && npm install --loglevel error
	@touch $@

# pip marks a whole environment: where Debian's python3-venv is missing, python alone is left.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "agentserve needs Python 3.11 or newer, and '$(PYTHON) --version' says:" >&2; \
		$(PYTHON) --version >&2; \
		echo "Install a newer one and name it: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed-to-run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a minute or two the first time."
	$(INSTALL) -e '.[local]'
	@touch $@

.venv/installed-to-develop: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a minute or two the first time."
	$(INSTALL) -e '.[azure,bedrock,embeddings,google,local,oidc,otel,postgres,dev]'
	@touch $@ .venv/installed-to-run
