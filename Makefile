BIN := .venv/bin
TRAIN = $(BIN)/surg-seg train $(addprefix --data ,$(DATA) $(LABS)) --fold $(FOLD)
# The bindings of JetPack's TensorRT 10.3 exist only for older Python versions, so they are installed
# for the system interpreter. The signature tests are skipped if pip finds no bindings.
INSTALL_INTO := install --quiet --upgrade --target

# If ROS is sourced, use it with the major version of the system's NumPy, which it was built against.
# Otherwise install ROS wheels.
ifdef ROS_DISTRO
PYTHON ?= python3
VENV_FLAGS := --system-site-packages
ROS_REQUIREMENTS = "numpy==$(shell $(PYTHON) -I -c 'import numpy; print(numpy.__version__.split(".")[0])').*"
else
PYTHON ?= $(shell command -v python$(file <.python-version) || echo python3)
ROS_REQUIREMENTS := -r requirements-ros.txt
endif

.PHONY: demo test test-gpu reference fold dev

demo: .venv/run.installed
	$(BIN)/surg-seg demo --force

test: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

test-gpu: dev
	$(BIN)/surg-seg build --backend tensorrt
	$(BIN)/pytest test/engines
	$(BIN)/python -m benchmarks.speed.gpu tensorrt torch

# One fold of both models, as in `make fold FOLD=0 DATA=endovis2017 LABS=labs/train`.
fold: runs/large_fold$(FOLD)
	$(TRAIN) config/training/compact.yaml --teacher $< -o runs/fold$(FOLD)

runs/large_fold$(FOLD): runs/frozen_fold$(FOLD)
	$(TRAIN) config/training/large_unfrozen.yaml --start-from $< --teacher $< -o $@

runs/frozen_fold$(FOLD): | dev
	$(TRAIN) config/training/large.yaml -o $@

reference: dev
	$(BIN)/python scripts/generate_reference.py

dev: .venv/dev.installed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_FLAGS) .venv
	touch .venv/COLCON_IGNORE

.venv/run.installed: setup.py requirements-ros.txt | $(BIN)/python
	$(BIN)/pip install --quiet $(ROS_REQUIREMENTS) --editable .
	touch $@

.venv/dev.installed: setup.py requirements-ros.txt | $(BIN)/python
	$(BIN)/pip install --quiet $(ROS_REQUIREMENTS) --editable ".[dev]"
	-$(BIN)/pip --python /usr/bin/python3 $(INSTALL_INTO) .venv/tensorrt10 tensorrt-cu12-bindings==10.3.0 \
		pytest --editable .
	-$(BIN)/pip $(INSTALL_INTO) .venv/tensorrt11 tensorrt-cu13-bindings==11.4.0.106
	touch $@
