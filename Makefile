PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: run gpu-check test lint

run: .venv/run-ready
	$(BIN)/python -m streamlit run app.py

gpu-check: .venv/run-ready
	$(BIN)/python -m kernels gpu-check

test: .venv/test-ready
	$(BIN)/python -m pytest -n2 --dist loadfile

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/run-ready: requirements.txt
	@echo "Setting up .venv. With torch that is several GB, and takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/test-ready: .venv/run-ready requirements-dev.txt
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@
