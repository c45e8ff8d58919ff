PYTHON ?= python3
VERSION := $(shell cat .python-version)
UV := .tools/bin/uv
BIN := .venv/bin
# mysqlclient builds only where its headers are; without it the store is SQLite.
EXTRAS := $(shell (pkg-config --exists libmariadb || pkg-config --exists mysqlclient) 2>/dev/null && echo --extra mysql)
EXPORT := $(UV) export --quiet --frozen --all-extras --no-dev --no-hashes --no-emit-project --no-header --no-annotate
PYTEST := $(BIN)/pytest --numprocesses=3 --dist=loadgroup --no-loadscope-reorder
SLOW := airflow or browser or chaos or code_task or kubernetes or mysql or process or runner or s3 or ssh

# With this set, each of the tests' hundreds of processes would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo check test test-more test-deploy chaos lint

setup: .venv/ready

# From outside the checkout, since here pyenv's python3 would insist on the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.tools"
	.tools/bin/pip install --quiet --disable-pip-version-check uv

# Any recent python3 can install uv, which then finds or downloads the project's Python.
.venv/ready: pyproject.toml uv.lock .python-version | $(UV)
	@$(UV) python find >/dev/null 2>&1 || $(UV) python install --no-bin || { \
	  echo "Testyard needs Python $(VERSION), which is not installed and could not be downloaded." >&2; \
	  echo "Install it, put python$(VERSION) on the PATH, and run make again." >&2; exit 1; }
	$(UV) sync --quiet --frozen --compile-bytecode --extra s3 $(EXTRAS)
	touch $@

demo: setup
	@$(BIN)/testyard demo $(ARGS)

check: lint
	$(PYTEST) -m "not ($(SLOW))" $(ARGS)

test: setup
	$(PYTEST) $(ARGS)

test-more: setup
	$(BIN)/pytest $(filter-out %/optin_llama.py,$(wildcard tests/*/optin_*.py tests/testyard/*/optin_*.py)) $(ARGS)

test-deploy: setup
	$(BIN)/pytest tests/product/deploy/optin_nightly.py $(ARGS)

chaos: setup
	$(BIN)/python -m tests.product.chaos $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(UV) lock --check --quiet
	$(EXPORT) | diff requirements.txt -

requirements.txt: uv.lock | $(UV)
	$(EXPORT) > $@
