PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The tests install PyPI's PyTorch, which is built for CUDA 13, and CuPy must match it. The demo
# needs no PyTorch, so under a driver for CUDA 12 it gets that CuPy, in an environment of its own.
CUDA ?= $(if $(shell nvidia-smi 2>/dev/null | grep 'CUDA Version: 12'),cuda12,cuda13)
DEMO_VENV = $(VENV)$(if $(filter cuda12,$(CUDA)),-cuda12)
TOOLS = $(VENV)/.cuda13-test
COMMA = ,
CPP = $(wildcard templates/*/*.cuh templates/*/*.h)

.PHONY: demo test test-full sanitize lint format docs diff-kernels

demo: $(DEMO_VENV)/.$(CUDA)
	$(DEMO_VENV)/bin/python examples/cholesky.py

test: $(TOOLS)
	$(BIN)/python -m pytest -q -n auto

test-full: $(TOOLS)
	SOLDX_TEST_FULL=1 $(BIN)/python -m pytest -q -n auto

# Needs a GPU, and compute-sanitizer from the CUDA toolkit.
sanitize: $(TOOLS)
	for tool in memcheck racecheck synccheck; do \
	  SOLDX_TEST_EXACT_BUFFERS=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
	    $(BIN)/python -m pytest -q tests/routines/test_grid.py tests/drivers \
	    -k 'test_plans or own_routine or test_direct or options and drivers' || exit 1; \
	done

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)

format: $(TOOLS)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(CPP)

docs: $(VENV)/.cuda13
	$(BIN)/python docs/make_reference.py

# BASE is a commit. FLAGS may hold --show and --only TEXT.
diff-kernels: $(TOOLS)
	PYTHONPATH=.:benchmarks $(BIN)/python tools/diff_kernels.py $(or $(BASE),HEAD) $(FLAGS)

$(BIN)/python $(VENV)-cuda12/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)-cuda12/.cuda12: pyproject.toml | $(VENV)-cuda12/bin/python
	$(@D)/bin/python -m pip install -q -e '.[cuda12]'
	touch $@

# Two builds of CuPy overwrite each other's files, and removing one takes the files of both.
$(VENV)/.cuda13 $(TOOLS): pyproject.toml | $(BIN)/python
	if $(BIN)/python -m pip show -q cupy-cuda12x 2>/dev/null; then \
	  $(BIN)/python -m pip uninstall -q -y cupy-cuda12x cupy-cuda13x; fi
	$(BIN)/python -m pip install -q -e '.[cuda13$(if $(filter %-test,$@),$(COMMA)test)]'
	touch $@
