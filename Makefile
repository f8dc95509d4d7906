PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# The tests of logic, formats and reports, and a few with real workers. None needs a browser.
QUICK := accuracy all_clear analysis captions cases check claims compare comparison_format drafts dropping equation exports \
	fresh_memory grid_reports headline judging plan stats stopping stored_formats tournament workers
PYTEST := $(BIN)/python -m pytest -n2 --dist loadfile --no-loadscope-reorder
# uv takes the build of torch that suits the driver, and the small CPU build where there is no card.
FOR_THIS_MACHINE := $(BIN)/python -m uv pip install --torch-backend=auto
OR_THE_DEFAULT := || echo "torch's own package index cannot be reached, so the default build is used."

.PHONY: run gpu-check test quick lint

run: .venv/run-ready
	$(BIN)/python -m streamlit run app.py

gpu-check: .venv/run-ready
	$(BIN)/python -m kernels gpu-check

# The tests start hundreds of processes, which must not each compile the source where writing bytecode is off.
test: .venv/test-ready
	$(BIN)/python -m compileall -q kernels pages
	$(PYTEST)

quick: .venv/test-ready
	$(PYTEST) $(QUICK:%=tests/test_%.py)

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/run-ready: requirements.txt
	@echo "Setting up .venv. With a torch for a GPU that is several GB, and takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install uv
	$(FOR_THIS_MACHINE) --reinstall-package=torch "torch>=2.7" $(OR_THE_DEFAULT)
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/test-ready: .venv/run-ready requirements-dev.txt
	$(FOR_THIS_MACHINE) torchvision $(OR_THE_DEFAULT)
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@
