PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint types kafka

demo: .venv/installed
	$(BIN)/flowshift demo

test: .venv/installed-dev
	$(BIN)/pytest

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy finds modules by folder name, so it gets links laid out as the installed package.
types: .venv/installed-dev
	mkdir -p .cache/types/flowshift
	ln -sfn ../../../core .cache/types/flowshift/core
	ln -sfn ../../../streamer .cache/types/flowshift/streamer
	MYPYPATH=.cache/types $(BIN)/mypy --strict -p flowshift.core -p flowshift.streamer

kafka: .venv/installed-dev
	$(BIN)/python tests/support/broker.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
