VENV ?= .venv
BIN := $(VENV)/bin
MODEL_TESTS := tests/models/embedded/test_real.py
Q ?= What is 1234 * 5678?

.PHONY: ask test lint benchmark install-dev

# The question goes through the environment, so that no character in it reaches the shell.
unexport Q
ask: export QUESTION := $(value Q)
ask:
	@scripts/setup-venv "$(VENV)" local,offline
	@$(BIN)/react-agent ask "$$QUESTION"

# The real model uses every core, so its tests run alone.
test: install-dev
	$(BIN)/pytest --numprocesses auto --ignore $(MODEL_TESTS)
	$(BIN)/pytest $(MODEL_TESTS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python benchmarks/run.py --help >/dev/null

benchmark: install-dev
	$(BIN)/python benchmarks/run.py --questions "$(QUESTIONS)" --wiki "$(WIKI)"

install-dev:
	@scripts/setup-venv "$(VENV)" local,offline,math,mcp,serve,dev
