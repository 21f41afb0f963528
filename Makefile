# Ray has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test lint docs bench

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/judgelib demo

# `make test MARKERS=` also runs the `extra` tests, and those that need .ci/install-servers.
# Many tests wait on a rate limit or a server, so three processes keep two cores busy.
# In the order of their names, the slow files do not all come last.
test: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder \
	  $(if $(filter undefined,$(origin MARKERS)),,-m '$(MARKERS)')

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/generate.py

bench: install
	$(BIN)/python -m benchmarks
