PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo up test test-slow test-sdks faults fuzz lint bench lock

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/hookledger demo $(ARGS)

up: install
	$(BIN)/hookledger up $(ARGS)

test: install
	$(BIN)/pytest $(ARGS)

# `make test` collects neither the slow_ files nor the long_ ones, and so stays within five minutes.
test-slow: install
	$(BIN)/pytest $(ARGS) tests/faults/slow_*.py

faults: install
	FAULT_SEED=$(SEED) $(BIN)/pytest --capture=no $(ARGS) tests/faults/long_*.py

fuzz: install
	SEED=$(or $(SEED),1) $(BIN)/pytest --capture=no $(ARGS) tests/fuzz/long_api.py

# Downloads Svix's official SDKs, and needs Node.js, Go, Java and Maven.
test-sdks: install
	$(BIN)/pytest tests/sdks/test_python.py tests/sdks/other_languages.py $(ARGS)
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/svix-1 svix==1.99.1
	PYTHONPATH=$(CURDIR)/.venv/svix-1 SVIX_MAJOR=1 $(BIN)/pytest tests/sdks/test_python.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Moves every dependency to the newest version that pyproject.toml allows.
lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt
