PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile
# pip does not compile an editable install, and a job may be unable to write bytecode.
COMPILE := $(BIN)/python -m compileall -q workflow
# Stamp files: the base install, and the one with every extra and the development tools.
BASE_INSTALLED := .venv/installed-base
INSTALLED := .venv/installed

.PHONY: demo test test-all test-quick lint docs install

demo: $(BASE_INSTALLED)
	$(BIN)/fyke demo --out fyke-demo

test: $(INSTALLED)
	$(PYTEST) --no-loadscope-reorder -m "not extended"

test-all: $(INSTALLED)
	$(PYTEST) --no-loadscope-reorder

test-quick: $(INSTALLED)
	$(PYTEST) -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	directory=$$(mktemp -d) && trap 'rm -r "$$directory"' EXIT && \
	$(BIN)/python -c "import sys, pathlib, fyke.demo.simulate as s; s.simulate_survey(pathlib.Path(sys.argv[1]))" "$$directory" && \
	$(BIN)/snakemake --lint --config samples="$$directory/samples.tsv" out="$$directory/out" && \
	$(BIN)/fyke evaluate --reference "$$directory/reference.fasta" --out "$$directory/evaluation" -- --lint

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py

install: $(INSTALLED)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(BASE_INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) .
	$(COMPILE)
	touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) '.[networks,evaluate,dev]'
	$(COMPILE)
	touch $@ $(BASE_INSTALLED)
