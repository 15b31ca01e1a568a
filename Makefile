PYTHON ?= python3
BIN := .venv/bin
# Compiling whole packages takes half of an install, and Python compiles what it imports anyway.
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
# The pins were made on Python 3.11. `make PINS=` takes the newest of everything instead.
PINS ?= -c constraints.txt
# The tests start hundreds of interpreters, and each would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full test-emulated lint

demo: .venv/vision
	$(BIN)/bide demo

test: .venv/test
	$(BIN)/pytest -n auto --dist worksteal

# Needs the programs that .ci/run installs, and fetches Home Assistant and others into the cache.
test-full: .venv/dev
	$(BIN)/pytest -n auto --dist loadfile -m full

# Needs the Arm compiler and qemu that .ci/run installs, and builds MicroPython in the cache.
test-emulated: .venv/test
	$(BIN)/pytest -n auto -m emulated tests/emulated

lint: .venv/dev .venv/micropython-stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --config-file firmware/mypy.ini
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/vision .venv/test .venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) $(PINS) -e '.[$(@F)]'
	touch $@

.venv/micropython-stubs: | $(BIN)/python
	$(PIP) --target $@ 'micropython-esp32-stubs==1.29.*'
