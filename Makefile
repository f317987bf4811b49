# Needs only Python 3.11 or newer. Another interpreter: make serve PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: help serve test lint chaos calibrate compare bench lock versions image
.DELETE_ON_ERROR:

help:
	@echo 'make serve      run the whole service     ARGS="--port 8001"'
	@echo 'make test       run the tests             ARGS="tests/unit -x"'
	@echo 'make lint       ruff, mypy and import-linter'
	@echo 'make chaos      run jobs through faults   SEED=1'
	@echo 'make calibrate  simulation-based calibration'
	@echo 'make compare    random models against independent answers   ARGS="--models 100"'
	@echo 'make bench      time ordfit beside its peers'
	@echo 'make lock       renew requirements/ from pyproject.toml   ARGS=--upgrade'
	@echo 'make versions   test the lowest declared versions, and the newest Python'
	@echo 'make image      build the image with buildah, and fit a model in it'

serve: $(VENV)/.runtime
	@exec $(BIN)/ordfit serve $(ARGS)

test: $(VENV)/.dev
	$(BIN)/ordfit install
	$(BIN)/python -m pytest $(or $(ARGS),--numprocesses 2 --dist loadfile)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

SEED ?= 1
chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos --seed $(SEED) $(ARGS)

calibrate: $(VENV)/.dev
	$(BIN)/python -m tests.calibration $(ARGS)

compare: $(VENV)/.dev
	$(BIN)/python -m tests.random_models $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# For every platform and Python. Versions stay as they are unless pyproject.toml or --upgrade moves them.
LOCK = $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --generate-hashes \
  --custom-compile-command 'make lock' $(ARGS)
lock: $(BIN)/uv
	$(LOCK) --output-file requirements/dev.txt --extra dev
	$(LOCK) --output-file requirements/runtime.txt --constraints requirements/dev.txt

versions: $(VENV)/.runtime $(BIN)/uv
	$(BIN)/python -m tests.deployment.versions $(ARGS)

image: $(VENV)/.dev
	$(BIN)/python -m tests.deployment.image $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "ordfit needs Python 3.11 or newer, and '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
	  echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv $(VENV)

INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL_LOCKED = $(INSTALL) --no-deps --require-hashes --requirement
# Quicker than pip's own compiling: on every core, and without the libraries' test suites.
COMPILE = $(BIN)/python -m compileall -qq -j 0 -x /tests/ ordfit $(VENV)/lib >/dev/null 2>&1 || true

$(BIN)/uv: | $(BIN)/pip
	@$(INSTALL) uv

$(VENV)/.runtime: pyproject.toml requirements/runtime.txt | $(BIN)/pip
	@echo 'Installing ordfit and its libraries into $(VENV)'
	@$(INSTALL_LOCKED) requirements/runtime.txt
	@$(INSTALL) --editable .
	@$(COMPILE)
	@touch $@

$(VENV)/.dev: pyproject.toml requirements/dev.txt | $(BIN)/pip
	@echo 'Installing ordfit, its libraries and the test tools into $(VENV)'
	@$(INSTALL_LOCKED) requirements/dev.txt
	@$(INSTALL) --editable '.[dev]'
	@$(COMPILE)
	@touch $@ $(VENV)/.runtime
