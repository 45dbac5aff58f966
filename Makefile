# Every target sets up what it needs in .venv, which takes Python 3.11+ and a C++17 compiler with OpenMP.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests that depend on the instruction set.
KERNEL_TESTS := tests/core/test_matmul.py tests/neighbors tests/cluster tests/nn tests/prototypes tests/svm tests/trees
OTHER_SETS = $(shell $(BIN)/python -c "from mlkernels._core._table import *; \
	print(*(name for name in USABLE_INSTRUCTION_SETS if name != INSTRUCTION_SET))")

.PHONY: demo test lint bench build clean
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

# Some races only: make bench RACES='-k fashion'. The peers get their best BLAS kernels.
bench: build .venv/bench.installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest bench -W ignore --benchmark-quiet $(RACES)

build: .venv/demo.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

clean:
	rm -rf build dist *.egg-info
	find mlkernels -name '*.so' -delete

.venv/created:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

.venv/%.installed: .venv/created pyproject.toml
	$(BIN)/python -m pip install --quiet --group build --group $*
	touch $@
