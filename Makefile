# Each target sets up what it needs, in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-numpy1 test-torch lint clean

demo: $(VENV)/installed
	$(BIN)/ascdsl compile examples/softmax.asc -D T=f16 -o build/softmax.cpp
	@echo "Wrote build/softmax.cpp. Comparing the backends with the reference:"
	$(BIN)/ascdsl diff examples/softmax.asc -D T=f16

test: $(VENV)/installed-test
	@$(BIN)/python -m compileall -q ascdsl
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not torch and not slow"

test-slow: $(VENV)/installed-test
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "slow and not torch"

# CANN 8.1 needs NumPy 1.x. These tests cover the code that computes with NumPy.
NUMPY1_TESTS := tests/frontend/test_meaning.py tests/maths/test_reference.py tests/maths/test_accuracy.py \
	tests/numpy_backend/test_instructions.py tests/numpy_backend/test_checks.py tests/diff/test_tolerance.py \
	tests/interfaces/test_api.py tests/interfaces/test_run.py tests/fuzz

test-numpy1:
	$(PYTHON) -m venv $(VENV)/numpy1
	$(VENV)/numpy1/bin/python -m pip install -q -e ".[test]" "numpy==1.26.*"
	$(VENV)/numpy1/bin/python -m pytest -q -n 2 --dist worksteal -m "not torch" $(NUMPY1_TESTS)

test-torch: $(VENV)/installed-test
	$(BIN)/python -m pip install -q torch==2.13.0
	$(BIN)/python -m pytest -q -m torch

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf build dist *.egg-info .mypy_cache .ruff_cache .pytest_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("ascdsl needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
