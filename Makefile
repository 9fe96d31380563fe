# Each target makes the virtual environment that it needs. Choose the interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
SUITES ?= floors
# `make lint test TEST_EXTRA=dev` installs once for both.
TEST_EXTRA ?= test
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)

# Containers often set this. With no bytecode from pip, each process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench lint

demo: .venv-cli/installed
	.venv-cli/$(BIN)/python examples/quickstart.py
	.venv-cli/$(BIN)/python examples/command_line.py

# A file's tests stay in one worker, so that the fixtures they share are made once.
test: .venv-$(TEST_EXTRA)/installed
	.venv-$(TEST_EXTRA)/$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

bench: .venv-bench/installed
	.venv-bench/$(BIN)/python -m benchmarks $(SUITES)

lint: .venv-dev/installed
	.venv-dev/$(BIN)/ruff check .
	.venv-dev/$(BIN)/ruff format --check .
	.venv-dev/$(BIN)/mypy

# The folder's suffix names the extra. pip compiles no bytecode, since little of it is ever imported.
.venv-%/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fastclf needs Python 3.11 or later: pass PYTHON=python3.11 to make")'
	$(PYTHON) -m venv .venv-$*
	.venv-$*/$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	touch $@
