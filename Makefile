PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# An empty PYTHONDONTWRITEBYTECODE lets the tests' many subprocesses reuse SalNet's bytecode.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest
KERNEL_TESTS := tests/salnet_train/backends/test_kernels.py tests/salprep/detectors/classical

.PHONY: run test lint test-kernels install format

run: install
	$(BIN)/salnet run all

# The kernel tests run first and fill Numba's cache, so that no two workers compile one kernel.
test: install
	$(MAKE) --jobs 2 lint test-kernels
	$(PYTEST) --numprocesses auto --maxprocesses 4 --dist loadgroup $(KERNEL_TESTS:%=--ignore=%)

test-kernels: install
	$(PYTEST) --quiet $(KERNEL_TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow

install: .venv/installed

# pip would byte-compile on one core. Like pip, the recipe ignores files that do not compile.
.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	touch $@

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv
