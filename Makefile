PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest

# The tests start many Python processes, and each would otherwise compile every library anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest slow docs lowest

demo: .venv/installed
	$(BIN)/revpref run scenarios/pricing.yaml --out results/pricing

test: lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal

slow: .venv/installed-dev
	$(BIN)/pytest -n auto -m slow

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# The tests on the oldest version of each dependency that pyproject.toml allows, beside the newest of all else.
lowest: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[dask,rl]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) build clarabel hatchling jsonschema pytest pytest-xdist scikit-learn
	$(LOWEST)/bin/pytest -n auto

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/installed
