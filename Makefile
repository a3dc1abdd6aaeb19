# Needs only make and Python 3.11 or later. Choose another with `make PYTHON=python3.13`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv is a quick installer. If there is none on the PATH, pip puts one into the venv.
UV ?= $(or $(shell command -v uv),$(BIN)/uv)
INSTALL_UV := install --disable-pip-version-check 'uv>=0.8,<1'
CORE_TESTS := $(addprefix tests/,channels engine func graph pregel calls/test_resuming.py) \
	$(addprefix tests/review/test_,reads.py reads_generated.py reads_schemas.py rules.py correction.py)
# Many tests start a process, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-terminal test test-newest lint docs bench install postgres browser

demo: $(VENV)/.installed
	$(BIN)/python -m examples.inbox $(ARGS)

demo-terminal: $(VENV)/.installed
	$(BIN)/python examples/demo.py $(ARGS)

test: $(VENV)/.installed-dev postgres browser
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup $(ARGS)

# The engine, and what reads bytecode, on the newest Python that Redraft supports.
test-newest: $(VENV)-newest/.installed
	$(VENV)-newest/bin/python -m pytest --numprocesses=auto --maxprocesses=4 -k "not postgres" $(CORE_TESTS) $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	$(BIN)/python docs/build_api.py build/api

bench: $(VENV)/.installed-dev $(VENV)/.installed-bench postgres
	$(BIN)/python -m benchmarks $(ARGS)

install: $(VENV)/.installed-dev

# Does nothing where PostgreSQL with pgvector is present. Installing it takes root.
postgres:
	@.ci/install-postgres || echo "PostgreSQL was not installed, so its tests will be skipped. Try: sudo .ci/install-postgres" >&2

browser:
	@.ci/install-browser || echo "Chromium was not installed, so the inbox's tests will be skipped. Try: sudo .ci/install-browser" >&2

# Setting up pip takes a venv several seconds, so uv adds it later, with the other packages.
$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Redraft needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv --without-pip $(VENV)

$(BIN)/uv: | $(BIN)/python
	@echo "Installing uv into $(VENV)"
	@$(PYTHON) -m pip --python $(BIN)/python $(INSTALL_UV) 2>/dev/null \
		|| { $(BIN)/python -m ensurepip --default-pip && $(BIN)/python -m pip $(INSTALL_UV); }

# The demos need no extra.
$(VENV)/.installed: pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --python $(BIN)/python pip --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --python $(BIN)/python pip --editable '.[$*]'
	@touch $@

$(VENV)-newest/.installed: pyproject.toml | $(UV)
	python=$$(.ci/install-python 3.14) && $(UV) venv --quiet --clear --python "$$python" $(VENV)-newest
	$(UV) pip install --quiet --python $(VENV)-newest/bin/python --editable '.[dev]'
	@touch $@
