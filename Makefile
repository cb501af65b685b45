PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= .venv-lowest

# Python sources and package data need no reinstall; these do.
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard native/*) \
	src/wavekiln/runtime/include/wk_packed.h

# The tests that lean most on other packages, and need neither PyTorch nor zig.
LOWEST_TESTS := tests/audio tests/cli tests/frontends/onnx tests/tensor tests/toolchain/test_cache.py \
	--ignore=tests/cli/test_exporting.py --ignore=tests/cli/test_vocode.py

.PHONY: demo test test-slow test-lowest test-gpu lint
.NOTPARALLEL:

demo: $(VENV)/.installed
	$(BIN)/wavekiln demo

test: $(VENV)/.installed-test
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: $(VENV)/.installed-test
	$(BIN)/pytest -n 2 -m slow

test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) tools/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/constraints.txt \
		'.[plot]' onnx-ir onnxruntime pytest pytest-xdist
	$(LOWEST)/bin/pytest -n 2 -m "not slow" $(LOWEST_TESTS)

test-gpu:
	$(PYTHON) tools/check_gpu.py

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.installed-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q src
	touch $@ $(VENV)/.installed
