PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo up test faults lint bench lock
.PHONY: fuzz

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

# The long_ files are too slow for `make test`, which does not collect them.
faults: install
	FAULT_SEED=$(SEED) $(BIN)/pytest --capture=no $(ARGS) tests/faults/long_*.py

fuzz: install
	SEED=$(or $(SEED),1) $(BIN)/pytest --capture=no $(ARGS) tests/fuzz/long_api.py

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
