PYTHON ?= python3
CORES ?= all
STUDY ?= quick

BIN := .venv/bin
UV := .uv/bin/uv

.PHONY: run test lint gpu lock install install-all

run: install
	$(BIN)/secondguess run $(STUDY) --cores $(CORES)

# Tests run in parallel, so threads in the linear algebra would only wait for one another.
test: install-all
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install-all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow
	$(BIN)/lint-imports

# Installs nothing, so that it runs on an offline image: $(PYTHON) must find the dependencies.
gpu: export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu:
	$(PYTHON) -c 'from secondguess.nn.devices import get_device; get_device("cuda")'
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest --numprocesses auto --maxprocesses 8 tests/gpu tests/test_fused.py
	$(PYTHON) benchmarks/ensembles.py --device cuda --members 25 1000
	set -e; directory=$$(mktemp -d); for study in quick measured; do for gpus in 1 0; do \
		$(PYTHON) benchmarks/studies.py $$study $(CORES) $$directory/$$study-$$gpus --config gpus=$$gpus; \
	done; done

lock: $(UV)
	$(UV) lock --upgrade

# uv finds or downloads the interpreter that .python-version names. Neither target uninstalls.
install: SELECTION := --no-dev
install-all: SELECTION := --all-extras
install install-all: $(UV)
ifdef UV_TORCH_BACKEND
# Only `uv pip` can choose torch's build, so the lock constrains the versions.
	$(UV) venv --allow-existing
	$(UV) export --quiet --frozen --no-hashes --no-emit-project --prune torch $(SELECTION) \
		--output-file .venv/requirements.txt
	$(UV) export --frozen --no-hashes --no-emit-project --all-extras \
		| $(UV) pip install --constraints - --requirements .venv/requirements.txt --editable .
else
	$(UV) sync --frozen --inexact $(SELECTION)
endif

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet 'uv>=0.14'
