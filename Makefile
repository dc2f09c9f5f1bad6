# Needs only Python 3.11+ and make: uv is installed into .tools, and everything else into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
LINKS := ivfml/expectations ivfml/flows ivfml/tasks
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup

.PHONY: demo test slow lint install bench versions

demo: install
	$(BIN)/ivfml demo ivfml-demo

test: lint
	$(PYTEST) -m "not slow"

slow: install
	$(PYTEST) -m slow

lint: install $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

# The demo, installed afresh with the lowest and with the newest versions that pyproject.toml allows.
versions: versions-lowest-direct versions-highest

versions-%: $(UV)
	rm -rf build/$@
	$(UV) venv --quiet --python .tools/bin/python build/$@/venv
	$(UV) pip install --quiet --python build/$@/venv --resolution $* --upgrade --editable ".[team]"
	cd build/$@ && venv/bin/ivfml demo demo && cd demo && ../venv/bin/ivfml doctor

install: $(UV)
	$(UV) sync --quiet --locked --all-extras --compile-bytecode --python .tools/bin/python
	$(BIN)/python -m compileall -q ivfml expectations flows tasks

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet --disable-pip-version-check "uv>=0.8"

# These folders are installed inside the package. mypy and import-linter only find them there through a link.
$(LINKS):
	ln -s ../$(@F) $@
