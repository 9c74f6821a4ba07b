PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: table test lint bench timit

table: .venv/installed
	$(BIN)/vinn train -m 'row=glob(*)' hydra/launcher=joblib
	$(BIN)/vinn report

test: .venv/installed
	$(BIN)/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/peers
	$(BIN)/python -m recipes.speed.bench $(if $(OUTPUT),--output '$(OUTPUT)')

timit: .venv/installed
	$(if $(TIMIT),,$(error say where the corpus is: make timit TIMIT=DIR))
	recipes/timit/run.sh "$$TIMIT" $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Without their dependencies: blitz would bring torchvision, and perhaps another torch.
.venv/peers: .venv/installed recipes/speed/peers.txt
	$(BIN)/pip install --quiet --no-deps --requirement recipes/speed/peers.txt
	touch $@
