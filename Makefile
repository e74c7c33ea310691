PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: help install demo quick test lint test-schedulers chaos fuzz bench
.NOTPARALLEL:

help:
	@echo "make demo             simulate a fleet and show the answers"
	@echo "make quick            lint, and the fast tests, which need no server"
	@echo "make test             lint and all tests, against real Kafka, ClickHouse and Jaeger"
	@echo "make install          only set up .venv"
	@echo "make test-schedulers  the watchers against real Slurm, Cylc, Kubernetes and Airflow (Debian, root)"
	@echo "make chaos            at least 300 faults against the real servers"
	@echo "make fuzz             mutated input for every parser"
	@echo "make bench            each speed target beside its baseline"

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lifecycle needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Setting up .venv, which takes about a minute the first time"
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@$(PIP) --editable '.[server]'
	@touch $@

.venv/installed-dev: .venv/installed
	@$(PIP) --editable '.[server,kubernetes,dev]'
	@touch $@

demo: .venv/installed
	@$(BIN)/lifecycle demo

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@rm -rf build/layers && mkdir -p build/layers && cp -R lifecycle build/layers && cp -R collectors build/layers/lifecycle
	cd build/layers && ../../$(BIN)/lint-imports --config ../../.importlinter --no-cache

quick: lint
	$(PYTEST) -m 'not servers and not slow and not schedulers' $(ARGS)

test: lint
	$(BIN)/python -m tests.servers
	$(PYTEST) $(ARGS)

test-schedulers: .venv/installed-dev
	tests/schedulers/run

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

fuzz: .venv/installed-dev
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)
