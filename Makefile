VENV ?= .venv
PYTHON ?= python3
# cpu, cuda or tpu
ACCELERATOR ?= cpu

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-$(ACCELERATOR)

.PHONY: demo test lint benchmark

demo: $(INSTALLED)
	$(BIN)/c2c augment demo:train -o out/demo.jsonl
	$(BIN)/c2c evaluate --train demo:train --test demo:test --augmented out/demo.jsonl \
		--report out/demo.html

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/shellcheck .ci/run launch/*.sh

DATA ?= demo:train
benchmark: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python benchmarks/throughput.py --input '$(DATA)'

$(INSTALLED): setup.cfg launch/bootstrap.sh
	PYTHON='$(PYTHON)' bash launch/bootstrap.sh '$(VENV)' '$(ACCELERATOR)'
	touch '$@'
