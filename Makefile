# `make demo` and `make test` each set up .venv first. Choose an interpreter with PYTHON=python3.12.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' \
	2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
READY := .venv/installed
UV_OPTIONS ?= --compile-bytecode

.PHONY: demo test docs test-quick test-oldest fuzz lint install bench bench-build peers screenshots lock

demo: $(READY)
	$(BIN)/wx demo

# Three workers on two cores, because the tests of servers mostly wait.
test: $(READY)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

test-quick: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m "not integration"

# The manual as a site. A broken link is an error.
docs: $(READY)
	$(BIN)/python docs/generate.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --write-all docs site
	@echo "Open site/index.html in a browser."

fuzz: $(READY)
	WX_FUZZ_SECONDS=600 $(BIN)/pytest -n 2 -rP tests/fuzz

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(READY)

bench: peers
	.bench/peers/bin/python -m benchmarks.stream --plot docs/stream.svg $(OPTIONS)

bench-build: peers
	.bench/peers/bin/python -m benchmarks.build $(OPTIONS)

# The peers get environments of their own: DALI is a CUDA build, and anemoi-datasets needs Zarr 2.
peers: $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .bench/peers
	$(BIN)/uv pip install --quiet --python .bench/peers --compile-bytecode -e . --group bench
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .bench/anemoi
	$(BIN)/uv pip install --quiet --python .bench/anemoi --compile-bytecode \
		'anemoi-datasets[create]' h5py jax

# The suite on the oldest versions that pyproject.toml allows.
test-oldest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .tools/oldest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --extra all pyproject.toml -o .tools/oldest/bounds.txt
	$(BIN)/uv pip install --quiet --python .tools/oldest --compile-bytecode -c .tools/oldest/bounds.txt -e '.[all,dev]'
	.tools/oldest/bin/pytest -n 2 --dist worksteal $(OPTIONS)

screenshots: $(READY)
	$(BIN)/python tests/support/browser.py docs/images

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --extra all \
		--no-header --no-annotate pyproject.toml -o requirements.lock

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "wx needs Python 3.11 to 3.13: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# uv is several times faster than pip, but only pip knows a mirror that is set in pip.conf.
$(READY): pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python $(UV_OPTIONS) -r requirements.lock -e . \
		|| $(BIN)/python -m pip install --quiet -r requirements.lock -e .
	@touch $@
