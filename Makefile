# Each target makes its own virtual environment. Choose the interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
SUITES ?= floors
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test bench lint

demo: .venv-cli/installed
	.venv-cli/$(BIN)/python examples/quickstart.py
	.venv-cli/$(BIN)/python examples/command_line.py

test: .venv-test/installed
	.venv-test/$(BIN)/python -m pytest -n 2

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
