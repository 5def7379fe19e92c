# Each target sets up .venv first. VENV=/some/environment uses another.
VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= python3
PYTEST := $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-all test-gpu lint docs bench calibrate

demo: $(VENV)/.keval
	$(BIN)/keval eval submissions/

test: $(VENV)/.keval-dev
	$(PYTEST) -m "not slow and not gpu"

test-all: $(VENV)/.keval-dev
	$(PYTEST)

test-gpu: $(VENV)/.keval-dev
	$(BIN)/pytest -m gpu

lint: $(VENV)/.keval-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: $(VENV)/.keval
	$(BIN)/python tools/reference.py

bench: $(VENV)/.keval
	$(BIN)/python benchmarks/throughput.py

calibrate: $(VENV)/.keval
	$(BIN)/python benchmarks/calibrate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.keval: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/keval cache warm || echo "Without a compiler, C++ and CUDA submissions are skipped."
	touch $@

$(VENV)/.keval-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
