PYTHON ?= python3
ACCELERATOR ?= cpu
FRAMEWORK ?= jax
JAX_cuda = jax[cuda12]
JAX_tpu = jax[tpu]
PACKAGES ?= $(or $(JAX_$(ACCELERATOR)),jax[cpu])
VENV ?= .venv
BIN = $(VENV)/bin
LIBRARIES = requirements/libraries-$(shell $(PYTHON) -c 'import sys; print("3.10" if sys.version_info >= (3, 10) else "3.8")').txt
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --require-hashes

.PHONY: run test lint generate bench

run:
	sh launcher/launch.sh prepare --accelerator $(ACCELERATOR) --framework $(FRAMEWORK) --packages '$(PACKAGES)' >/dev/null

test: $(VENV)/test.done
	$(BIN)/python -m pytest -n auto $(TESTS)

lint: $(VENV)/lint.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" tools/lint-workflows

bench: $(VENV)/test.done
	$(BIN)/python -m benchmarks $(BENCHMARKS)

generate: $(VENV)/test.done
	$(BIN)/python tools/generate.py

$(VENV)/test.done: $(LIBRARIES) requirements/test.txt
	$(PYTHON) -m venv --clear $(VENV)
	$(INSTALL) -r $(LIBRARIES)
	$(INSTALL) -r requirements/test.txt
	touch $@

$(VENV)/lint.done: $(VENV)/test.done requirements/lint.txt
	$(INSTALL) -r requirements/lint.txt
	touch $@
