PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv --quiet

.PHONY: demo test test-fast journeys lint bench chaos differential edits round-trip copies sequences previews pins

demo: .venv/.weirline  ## Deploy on this machine, run the pipeline, show the prices
	@$(BIN)/weirline demo

# The tests start Python some hundreds of times. Under PYTHONDONTWRITEBYTECODE each start would
# compile boto3 or the CDK anew. A package may hold a file that does not compile, which is no fault.
# The stacks often wait, so it takes three processes to fill two cores.
test: .venv/.dev  ## Every test but the journeys; ARGS goes to pytest
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib src || true
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder -m "not journey" $(ARGS)

test-fast: .venv/.dev  ## The tests that take no seconds each, and no laptop stack
	$(MAKE) test ARGS='-m "not slow and not journey" $(ARGS)'

journeys: .venv/.dev  ## The tests that take minutes each: crashes, redeploys, other versions
	$(MAKE) test ARGS='-m journey $(ARGS)'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev  ## weirline beside its peers; ARGS="--help" lists the options
	@$(BIN)/python -m bench $(ARGS)

chaos: .venv/.dev  ## The crash suite; ARGS="--help" lists the options
	@$(BIN)/python -m tests.chaos $(ARGS)

differential: .venv/.dev  ## Generated projects, beside stock dbt; ARGS="--help" lists the options
	@$(BIN)/python -m tests.differential $(ARGS)

edits: .venv/.dev  ## Generated edits, through the warm `weirline dbt` and stock dbt; ARGS="--help" lists the options
	@$(BIN)/python -m tests.edit_loop $(ARGS)

round-trip: .venv/.dev  ## Generated files, through the loader; ARGS="--help" lists the options
	@$(BIN)/python -m tests.round_trip $(ARGS)

copies: .venv/.dev  ## Generated writes to a database, copied and compared; ARGS="--help" lists the options
	@$(BIN)/python -m tests.copies $(ARGS)

sequences: .venv/.dev  ## Generated runs, cleared and marked on a real Airflow; ARGS="--help" lists the options
	@$(BIN)/python -m tests.sequences $(ARGS)

previews: .venv/.dev  ## Generated edits, previewed and then built; ARGS="--help" lists the options
	@$(BIN)/python -m tests.preview.judge $(ARGS)

# CONSTRAINTS is etc/airflow_constraints.txt of MWAA's image, for this Airflow version.
# Its numpy needs Python 3.12, so older interpreters are left to choose their own.
COMPILE := $(UV) pip compile --universal --python-version 3.11 --no-header --no-annotate
pins: .venv/.weirline  ## Resolve requirements/*.in again
	@test -f "$(CONSTRAINTS)" || { echo "Usage: make pins CONSTRAINTS=FILE" >&2; exit 2; }
	sed -E 's/^numpy==.*/& ; python_version >= "3.12"/' "$(CONSTRAINTS)" > .venv/constraints.txt
	$(COMPILE) requirements/image.in -c .venv/constraints.txt -o requirements/image.txt
	$(COMPILE) requirements/workers.in -c .venv/constraints.txt -o requirements/workers.txt
	$(COMPILE) requirements/dbt.in --excludes requirements/excludes.txt -o requirements/dbt.txt
	$(COMPILE) requirements/emulator.in -o requirements/emulator.txt
	$(COMPILE) pyproject.toml requirements/dev.in -o requirements/dev.txt \
		-c requirements/image.txt -c requirements/workers.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "weirline needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@echo "Installing uv into .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint requirements/dev.txt uv >&2

.venv/.weirline: pyproject.toml requirements/dev.txt | $(BIN)/uv
	@echo "Installing weirline into .venv" >&2
	@$(UV) pip install --python .venv --constraint requirements/dev.txt --editable .
	@touch $@

.venv/.dev: .venv/.weirline
	@echo "Installing the development packages and tools" >&2
	@$(UV) pip install --python .venv --compile-bytecode --requirement requirements/dev.txt
	@$(BIN)/python -m weirline.local.tools >&2
	@touch $@
