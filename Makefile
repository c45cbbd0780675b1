VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test test-long lint validate reproduce bench reference samples

run: $(READY)  ## Fit a sample video
	$(BIN)/aiuq fit sample_data/gel.tif --model fbm

test: $(READY)  ## Run the tests
	$(BIN)/python -m compileall -q aiuq_cli
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not long"

test-long: $(READY)  ## Run the long statistical tests
	$(BIN)/pytest --numprocesses auto --dist worksteal -m long

lint: $(READY)  ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

validate: $(READY)  ## Measure bias and coverage on simulations
	$(BIN)/python benchmarks/validate.py

reproduce: $(READY)  ## Rerun the published study of six processes
	$(BIN)/python benchmarks/reproduce.py

bench: $(READY)  ## Time the commands and the readers
	$(BIN)/python benchmarks/speed.py

reference: $(READY)  ## Rewrite docs/reference.md from the settings
	$(BIN)/python docs/make_reference.py

samples: $(READY)  ## Remake sample_data/
	$(BIN)/aiuq simulate sample_data/gel.tif --config configs/simulate_gel.yaml
	$(BIN)/aiuq simulate sample_data/water.tif --config configs/simulate_water.yaml
	rm sample_data/*.trajectories.csv
	$(BIN)/python sample_data/make_tables.py

$(READY): pyproject.toml .python-version
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null || { \
		echo "aiuq needs Python $(VERSION), and $(PYTHON) is missing or is another version." >&2; \
		echo "Get it with 'uv python install $(VERSION)', or name it with 'make PYTHON=/path/to/python'." >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --only-binary :all: --editable '.[dev]'
	touch $@
