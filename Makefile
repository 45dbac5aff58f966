# Every target sets up what it needs in .venv, which takes Python 3.11+ and a C++17 compiler with OpenMP.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests that depend on the instruction set.
KERNEL_TESTS := tests/core/test_matmul.py tests/neighbors tests/cluster tests/linear_models tests/nn tests/prototypes tests/svm tests/trees
OTHER_SETS = $(shell $(BIN)/python -c "from mlkernels._core._table import *; \
	print(*(name for name in USABLE_INSTRUCTION_SETS if name != INSTRUCTION_SET))")

.PHONY: demo test lint upstream bench build wheel check-wheel check-versions clang sanitize emulate clean
.PRECIOUS: .venv/%.installed

demo: build
	$(BIN)/python -m examples.demo

test: lint build
	$(BIN)/python -m pytest
	for isa in $(OTHER_SETS); do MLKERNELS_ISA=$$isa $(BIN)/python -m pytest $(KERNEL_TESTS) || exit 1; done

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find mlkernels -name '*.pyx' -o -name '*.pxd')
	$(BIN)/mypy

# scikit-learn's own tests, under the launcher.
upstream: build .venv/test.installed
	$(BIN)/python -m mlkernels --report -m pytest -p tests.upstream -c /dev/null -p no:cacheprovider -q \
		--pyargs $(addprefix sklearn.,neighbors cluster mixture svm tree ensemble)

# Some races only: make bench RACES='-k fashion'. The peers get their best BLAS kernels.
bench: build .venv/bench.installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest bench -W ignore --benchmark-quiet $(RACES)

build: .venv/demo.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

# This machine's wheel, built from the sdist.
wheel: .venv/wheel.installed
	rm -rf dist wheels/*.whl
	python -m build --no-isolation
	auditwheel repair --strip -w wheels dist/*.whl
	abi3audit --strict wheels/*.whl
	twine check --strict dist/*.tar.gz wheels/*.whl
	test $$(cat wheels/*.whl | wc -c) -lt 5000000
	for system in linux macos windows; do cibuildwheel --platform $$system --print-build-identifiers || exit 1; done

check-wheel: wheel .venv/test.installed
	wheels/install-clean $(PYTHON) wheels/*.whl
	wheels/beside-others wheels/*.whl

# These four need more tools and time; see docs/install.md.
check-versions: wheel
	micromamba create -qy -p $(CURDIR)/build/newest -c conda-forge python
	wheels/install-clean $(CURDIR)/build/newest/bin/python wheels/*.whl
	wheels/install-clean $(PYTHON) wheels/*.whl numpy==1.26.0 scipy==1.11.1 threadpoolctl==3.1.0
	wheels/install-clean $(PYTHON) git+file://$(CURDIR)

clang sanitize emulate: .venv/test.installed
	wheels/variant $@ $(KERNEL_TESTS)

clean:
	rm -rf build dist wheels/*.whl *.egg-info
	find mlkernels -name '*.so' -delete

.venv/created:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

.venv/%.installed: .venv/created pyproject.toml
	$(BIN)/python -m pip install --quiet --group build --group $*
	touch $@
