PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(shell find core -name '*.py')

.PHONY: demo kernels test lint types kafka benchmarks

demo: .venv/installed .venv/kernels
	$(BIN)/flowshift demo

# Compiled once here, or every daemon that the tests start would compile for itself.
kernels: .venv/installed-dev .venv/kernels
	$(BIN)/python deploy/compile_kernels.py

test: kernels
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo --cache-dir .cache/imports

# mypy finds modules by folder name, so it gets links laid out as the installed package.
types: .venv/installed-dev
	mkdir -p .cache/types/flowshift
	ln -sfn ../../../core .cache/types/flowshift/core
	ln -sfn ../../../streamer .cache/types/flowshift/streamer
	MYPYPATH=.cache/types $(BIN)/mypy --strict -p flowshift.core -p flowshift.streamer

kafka: .venv/installed-dev
	$(BIN)/python tests/support/broker.py

benchmarks: .venv/installed-dev .venv/kernels
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	$(BIN)/python benchmarks/run_all.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

# numba's cache misses an edit to a kernel that is called from another file.
.venv/kernels: $(KERNELS) | $(BIN)/python
	find core streamer -name '*.nb[ic]' -delete
	touch $@
