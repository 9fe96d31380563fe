# Each target makes the virtual environment that it needs. Choose the interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
SUITES ?= floors
# `make lint test TEST_EXTRA=dev` installs once for both.
TEST_EXTRA ?= test
# The newest Python that Numba supports. It comes from conda-forge, unless NEWEST_PYTHON names your own.
NEWEST_VERSION := 3.15
NEWEST_PYTHON ?=
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
# A file's tests stay in one worker, so that the fixtures they share are made once.
PYTEST := -m pytest -n 2 --dist loadfile --no-loadscope-reorder
# The core leaves out the benchmarks, whose peers are those of one release, and the files whose time goes on
# compiling kernels over again. `make test-lowest SLOW_TO_COMPILE=` includes those.
SLOW_TO_COMPILE ?= tests/hosts/test_other_cpus.py tests/hosts/test_cache.py tests/hosts/test_busy_host.py \
	tests/hosts/test_warm_up.py tests/hosts/test_children.py tests/kernels
# So it does the long tests of arithmetic, whose calls to other libraries the rest make too.
ARITHMETIC := tests/test_reference.py tests/tuning/test_grid.py \
	$(patsubst %,tests/logistic/test_%.py,sweep effort passes policies exact real_data far_cells minibatch both) \
	$(patsubst %,tests/estimators/test_%.py,late_digits missing em hard_rows hard_columns discriminant_cv) \
	tests/estimators/test_hard_arguments.py tests/scoring/test_explain.py tests/rows/test_dask_order.py \
	$(patsubst %,tests/categories/test_%.py,one_hot holes_and_scales)
CORE := $(addprefix --ignore ,tests/test_benchmarks.py $(SLOW_TO_COMPILE) $(ARITHMETIC))
# Between them these run every kernel. The guard page is a check of bounds already.
KERNEL_TESTS := tests/kernels --ignore tests/kernels/test_guard_page.py tests/machinery \
	tests/logistic/test_passes.py tests/logistic/test_minibatch.py \
	tests/logistic/test_exact.py tests/estimators/test_missing.py tests/estimators/test_discriminant_cv.py \
	tests/estimators/test_densities_and_top_k.py tests/estimators/test_em.py tests/rows/test_labels.py \
	tests/scoring/test_explain.py tests/tuning/test_search.py::test_scores_are_those_of_separate_fits \
	tests/categories/test_one_hot.py::test_fit \
	tests/categories/test_holes_and_scales.py::test_weighted_holes_beside_levels

# Containers often set this. With no bytecode from pip, each process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-bounds test-lowest test-newest test-sklearn bench lint

demo: .venv-cli/installed
	.venv-cli/$(BIN)/python examples/raw_table.py
	.venv-cli/$(BIN)/python examples/quickstart.py
	.venv-cli/$(BIN)/python examples/command_line.py

test: .venv-$(TEST_EXTRA)/installed
	.venv-$(TEST_EXTRA)/$(BIN)/python $(PYTEST)

test-bounds: .venv-$(TEST_EXTRA)/installed
	NUMBA_BOUNDSCHECK=1 .venv-$(TEST_EXTRA)/$(BIN)/python $(PYTEST) $(KERNEL_TESTS)

test-lowest test-newest: test-%: .venv-%/installed
	.venv-$*/$(BIN)/python $(PYTEST) $(CORE)

# scikit-learn's own tests, with only the import changed. The known failures are those of one release.
SKLEARN_RELEASE := 1.9.1
SKLEARN_TESTS := sklearn.tests.test_discriminant_analysis sklearn.tests.test_naive_bayes \
	sklearn.linear_model.tests.test_logistic

test-sklearn: .venv-sklearn/installed
	.venv-sklearn/$(BIN)/python -m pytest -q -rfE --disable-warnings -p tests.swapped_import --pyargs $(SKLEARN_TESTS)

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
	.venv-$*/$(BIN)/python $(INSTALL) --editable ".[$*]"
	touch $@

.venv-lowest/installed: pyproject.toml .ci/lowest.py
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)] and "the oldest releases are built for Python 3.11 and 3.12: pass PYTHON=python3.11 to make")'
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) .ci/lowest.py > $(@D)/bounds.txt
	$(@D)/$(BIN)/python $(INSTALL) --constraint $(@D)/bounds.txt --editable ".[test]"
	touch $@

.venv-sklearn/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/$(BIN)/python $(INSTALL) --editable . pandas pytest scikit-learn==$(SKLEARN_RELEASE)
	touch $@

CONDA_PYTHON := .venv-python$(NEWEST_VERSION)/$(if $(filter Windows_NT,$(OS)),python.exe,bin/python)

.venv-newest/installed: pyproject.toml $(if $(NEWEST_PYTHON),,$(CONDA_PYTHON))
	$(or $(NEWEST_PYTHON),$(CONDA_PYTHON)) -m venv --clear $(@D)
	$(@D)/$(BIN)/python $(INSTALL) --editable ".[test]"
	touch $@

$(CONDA_PYTHON):
	@command -v micromamba > /dev/null || { echo "test-newest needs Python $(NEWEST_VERSION): pass NEWEST_PYTHON=python$(NEWEST_VERSION) to make, or install micromamba to fetch it" >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-python$(NEWEST_VERSION)" --override-channels --channel conda-forge python=$(NEWEST_VERSION)
