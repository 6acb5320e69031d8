# `make demo` and `make test` do all their own set-up.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
OPEN3D_LIBRARIES := libusb-1.0-0 libegl1 libgl1 libx11-6 libudev1 libidn2-0 libgomp1
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test lint setup gpu

demo: setup
	$(BIN)/anerf train out=runs/demo

# Test files share out the cores, so each gets one thread unless it asks for more.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On a GPU machine, with its own Python: make gpu CAPTURE=SCENE
gpu:
	@test -d '$(CAPTURE)' || { echo 'give a capture: make gpu CAPTURE=SCENE' >&2; exit 1; }
	$(PYTHON) -c 'import torch; assert torch.cuda.is_available(), "torch finds no GPU"'
	$(PYTHON) -m pytest -m gpu tests/kernels tests/density tests/surface
	$(PYTHON) -m benchmarks.speed '$(CAPTURE)' --device cuda

setup: $(INSTALLED)
	@$(BIN)/python -c 'import open3d' 2>/dev/null || { \
		command -v apt-get >/dev/null || { echo "Open3D needs your system's $(OPEN3D_LIBRARIES)" >&2; exit 1; }; \
		echo "Installing the system libraries that Open3D needs"; \
		$(SUDO) apt-get update && $(SUDO) apt-get install -y $(OPEN3D_LIBRARIES); }

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
