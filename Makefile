PYTHON ?= python3
# The CuPy build to install: cuda12 or cuda13.
CUDA ?= cuda12
VENV ?= .venv
BIN = $(VENV)/bin
CPP = $(wildcard templates/*/*.cuh templates/*/*.h)

.PHONY: demo test test-full sanitize lint format docs diff-kernels

demo: $(VENV)/.$(CUDA)
	$(BIN)/python examples/cholesky.py

test: $(VENV)/.$(CUDA)-test
	$(BIN)/python -m pytest -q -n auto

test-full: $(VENV)/.$(CUDA)-test
	SOLDX_TEST_FULL=1 $(BIN)/python -m pytest -q -n auto

# Needs a GPU, and compute-sanitizer from the CUDA toolkit.
sanitize: $(VENV)/.$(CUDA)-test
	for tool in memcheck racecheck synccheck; do \
	  SOLDX_TEST_EXACT_BUFFERS=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
	    $(BIN)/python -m pytest -q tests/routines/test_grid.py -k test_plans || exit 1; \
	done

lint: $(VENV)/.$(CUDA)-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)

format: $(VENV)/.$(CUDA)-test
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(CPP)

docs: $(VENV)/.$(CUDA)
	$(BIN)/python docs/make_reference.py

# BASE is a commit. FLAGS may hold --show and --only TEXT.
diff-kernels: $(VENV)/.$(CUDA)-test
	PYTHONPATH=.:benchmarks $(BIN)/python tools/diff_kernels.py $(or $(BASE),HEAD) $(FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.$(CUDA): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$(CUDA)]'
	touch $@

$(VENV)/.$(CUDA)-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$(CUDA),test]'
	touch $@
