PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/.installed

demo: install
	$(BIN)/nextbatch demo

test: install
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv==0.14.0

.venv/.installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --locked --inexact --python $(PYTHON) || \
	  { echo 'Nextbatch installs with Python 3.11 to 3.14, on Linux with glibc 2.28 or later, or macOS 14 or later on Apple silicon.' >&2; exit 1; }
	touch $@
