# Each command makes what it needs in .venv. ARGS goes to pytest, or to the demo: make demo ARGS=photo.jpg
PYTHON ?= python3
WERROR ?= false
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: test demo bench lint
.PRECIOUS: .venv/%.group

test: .venv/test.group .venv/armrt
	"$(BIN)/pytest" -q -n auto --dist worksteal $(ARGS)

demo: .venv/demo.group .venv/armrt
	"$(BIN)/python" examples/classify.py $(ARGS)

bench: .venv/test.group .venv/bench.group .venv/armrt
	"$(BIN)/pytest" bench $(ARGS)

lint: .venv/test.group .venv/lint.group
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/cython-lint" $$(find armrt -name '*.pyx' -o -name '*.pxd')
	"$(BIN)/mypy"

.venv/created:
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install -q 'pip>=25.1'
	@touch $@

.venv/%.group: pyproject.toml .venv/created
	"$(BIN)/pip" install -q --group $*
	@touch $@

# An editable install, which compiles again on import whatever has changed.
.venv/armrt: .venv/build.group
	@"$(BIN)/python" -c 'import os, sysconfig; exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' || \
		{ echo "Python's headers are missing. Install them with: sudo apt-get install python3-dev"; exit 1; }
	"$(BIN)/pip" install --no-build-isolation -Csetup-args=-Dwerror=$(WERROR) -e .
	@touch $@
