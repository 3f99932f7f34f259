# Each command makes what it needs in .venv. ARGS goes to pytest, the fuzzer, the demo or the benchmark: make demo ARGS=photo.jpg
PYTHON ?= python3
WERROR ?= false
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: test test-tosa demo bench bench-all fuzz lint
.PRECIOUS: .venv/%.group

test: .venv/test.group .venv/armrt
	"$(BIN)/pytest" -q -n auto --dist worksteal $(ARGS)

test-tosa: .venv-tosa/created
	.venv-tosa/bin/python -m pytest -q -n auto tests/tosa $(ARGS)

demo: .venv/demo.group .venv/armrt
	"$(BIN)/python" examples/classify.py $(ARGS)

# armrt is installed as a user has it, because an editable install starts slowly.
bench: .venv-bench/created
	. .venv-bench/bin/activate && pip install -q --no-build-isolation -Cbuild-dir=build/bench-install .
	.venv-bench/bin/python bench/report.py $(ARGS)

bench-all: .venv/test.group .venv/bench.group .venv/armrt
	"$(BIN)/pytest" bench $(ARGS)

# Idle BLAS threads would use up the address space that the fuzzer allows.
fuzz: .venv/test.group .venv/armrt
	OPENBLAS_NUM_THREADS=1 PYTHONPATH=tests "$(BIN)/python" -m support.fuzzing $(ARGS)

# import-linter must see the source folder, which an editable install would hide.
lint: .venv/test.group .venv/lint.group
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/cython-lint" $$(find armrt -name '*.pyx' -o -name '*.px[di]')
	"$(BIN)/clang-format" --dry-run --Werror $$(find armrt bench tests -name '*.[ch]')
	"$(BIN)/mypy"
	MESONPY_EDITABLE_SKIP="$$(printf '%s:' "$(CURDIR)"/build/cp*)" "$(BIN)/lint-imports" --no-cache --no-logo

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

# Not every board has a wheel of every peer. pnnx, which is ncnn's converter, would bring PyTorch with it.
.venv-bench/created: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q 'pip>=25.1'
	.venv-bench/bin/pip install -q --group build --group bench
	for peer in onnxruntime ai-edge-litert '--no-deps ncnn' '--no-deps pnnx'; do \
		.venv-bench/bin/pip install -q --only-binary=:all: $$peer || echo "Going on without $${peer#* }."; done
	@touch $@

# tosa-tools and the versions that it pins, in front of .venv, which supplies pytest and armrt.
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
.venv-tosa/created: .venv/test.group .venv/armrt
	"$(BIN)/python" -m venv --clear --without-pip .venv-tosa
	"$(BIN)/pip" --python .venv-tosa install -q --group tosa
	echo "import site; site.addsitedir('$$("$(BIN)/python" $(SITE))')" > "$$(.venv-tosa/bin/python $(SITE))/main.pth"
	@touch $@
