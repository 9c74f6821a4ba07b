PYTHON ?= python3
SEEDS ?= 0,1,2
# The rows of the README's table.
HEADLINE := row=maximum_likelihood,weight_noise,adaptive_weight_noise
PAPER := recipes/paper/run.sh minilibri-paper data=minilibri trainer.max_epochs=400
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist worksteal
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: table modern whisper paper timit test check bytecode lint bench gpu

table: .venv/installed
	$(BIN)/vinn train -m 'row=glob(*)' seed=$(SEEDS) hydra/launcher=joblib
	$(BIN)/vinn report

modern: .venv/installed
	recipes/modern/run.sh $(HEADLINE) seed=$(SEEDS) $(ARGS)

whisper: .venv/installed
	recipes/whisper/run.sh $(HEADLINE) seed=$(SEEDS) $(ARGS)

paper: .venv/installed
	$(PAPER) 'row=glob(*)' seed=0 $(ARGS)
	$(PAPER) $(HEADLINE) seed=$(SEEDS) $(ARGS)

timit: .venv/installed
	$(if $(TIMIT),,$(error say where the corpus is: make timit TIMIT=DIR))
	recipes/timit/run.sh "$$TIMIT" $(ARGS)

test: bytecode
	$(PYTEST)

check: lint bytecode
	$(PYTEST) -m quick

# The tests start many processes, each of which could otherwise compile the package again.
bytecode: .venv/developing
	$(BIN)/python -m compileall -q vinn_cli

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/peers .venv/developing
	$(BIN)/python -m recipes.benchmarks.bench $(if $(OUTPUT),--output '$(OUTPUT)/steps.json')
	$(BIN)/python -m recipes.benchmarks.jobs $(if $(OUTPUT),--output '$(OUTPUT)/jobs.json')

gpu: .venv/developing
	$(BIN)/pytest -q tests/backends/cuda -k "not kernels_compile"
	$(BIN)/python -m recipes.benchmarks.gpu $(if $(OUTPUT),>'$(OUTPUT)/gpu.json')

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/developing: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/peers: .venv/installed recipes/benchmarks/peers.txt
	$(BIN)/pip install --quiet --no-deps --requirement recipes/benchmarks/peers.txt
	touch $@
