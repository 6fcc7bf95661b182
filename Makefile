PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint format bench

demo: .venv/has-slopewise
	$(BIN)/slopewise fit "body_mass_g ~ flipper_length_mm + species + sex" examples/penguins.csv

test: .venv/has-dev
	$(BIN)/pytest -q

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/has-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# With no TOPICS, this runs every benchmark and rewrites docs/benchmarks.md.
bench: .venv/has-bench
	$(BIN)/python benchmarks/run.py $(TOPICS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-slopewise: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	$(BIN)/python -m compileall -q src
	touch $@
