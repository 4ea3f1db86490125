PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup demo test quick lint format bench

setup: $(INSTALLED)

# At the versions that environment.yml pins.
$(INSTALLED): pyproject.toml environment.yml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 14) and "The Python in .venv is older than 3.14. Delete that folder, and run make again.")'
	sed -n 's/^ *- \(.*==.*\)/\1/p' environment.yml > .venv/pins.txt
	$(BIN)/pip install --quiet --requirement .venv/pins.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/snakemake --cores all --config recipe=demo
	@echo "Open results/demo/report.html"

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -ra

quick: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check workflow docs/examples
	$(BIN)/snakemake --lint
	$(BIN)/lint-imports
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt workflow docs/examples

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps instanseg-torch==0.1.2 einops fastremap
	$(BIN)/python -m benchmarks
