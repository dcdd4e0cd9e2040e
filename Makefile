PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
TOOLS := $(CURDIR)/.tools

PYTEST = PATH="$(CURDIR)/$(BIN):$$PATH:$(TOOLS)/conda/bin:$(TOOLS)/debian/bin" \
	$(BIN)/pytest -rs -n auto --maxprocesses 4 --dist worksteal

.PHONY: run example test test-all test-tools lint docs demo

run: .venv/run.installed
	@$(BIN)/python scripts/try_it.py $(PORT)

example: .venv/run.installed
	@$(BIN)/python scripts/first_detector.py

test: test-tools
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: test-tools
	$(PYTEST) $(ARGS)

test-tools: .venv/test.installed
	@scripts/test-tools
	@$(BIN)/python -m compileall -q models worker service cli client

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/test.installed
	$(BIN)/mkdocs build

demo: .venv/run.installed
	$(BIN)/python scripts/fit_demo.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "oodflow needs Python 3.11: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes: torch is large."
	$(BIN)/pip install --quiet --editable '.[all]'
	@touch $@

.venv/test.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test,lint,docs]'
	@touch $@ .venv/run.installed
