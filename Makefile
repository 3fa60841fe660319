# Needs only Python 3.11 or later, make and a C compiler. Each job makes its own virtual environment.
PYTHON ?= python3
DEV := .venvs/dev
IN_DEV := PATH="$(CURDIR)/$(DEV)/bin:$$PATH"
LOWEST = $(subst >=,==,$(shell grep -oE '[a-z_]+>=[0-9.]+' settings.ini))
C_FILES = $(filter-out %_table.c,$(wildcard bpe_nbdev/csrc/* tests/*/*.[ch] benchmarks/*.c))
VOCABULARIES := .cache/vocabularies/ready
HEAVY := tensorflow==% transformers==%

.PHONY: demo test suite lint on-python lowest docs site pages wheel free-threaded bench interop sanitize compilers portability fuzz export engine

test: lint suite

suite: engine
	$(IN_DEV) nbdev_test --n_workers 2
	$(IN_DEV) pytest -q -n 2 --dist loadfile

lint: $(DEV)/ready
	$(IN_DEV) python tools/drift.py
	$(IN_DEV) ruff check
	$(IN_DEV) ruff format --check
	$(IN_DEV) clang-format --dry-run --Werror $(C_FILES)
	$(IN_DEV) mypy

# The suite on another Python, as in `make on-python PYTHON=python3.14`, in an environment named after that.
on-python:
	$(MAKE) suite DEV=.venvs/$(shell $(PYTHON) -c "import sys; print(sys.implementation.cache_tag)")

# The suite with each `>=` of settings.ini taken as `==`, and then the tests of the two heavy extras likewise.
# Old packages have wheels only for old Pythons, so use the oldest that is supported.
lowest: .venvs/lowest-heavy/ready
	$(MAKE) suite DEV=.venvs/lowest PINS="$(LOWEST)"
	.venvs/lowest-heavy/bin/pytest -q -o addopts=-ra tests/interop/test_operators_in_transformers.py \
		tests/interop/test_batches_in_frameworks.py::test_keras_learns_from_a_wiki_dataset

# Tests against heavy peers, which the everyday environment does without. llama.cpp comes from conda-forge, through
# micromamba, unless LLAMA_TOKENIZE gives the path of a llama-tokenize that you have.
LLAMA_TOKENIZE ?= .venvs/llama/bin/llama-tokenize
interop: .venvs/interop/ready $(VOCABULARIES) .venvs/tokenizers-1/ready $(LLAMA_TOKENIZE)
	.venvs/interop/bin/python setup.py -q build_ext --inplace
	LLAMA_TOKENIZE="$(LLAMA_TOKENIZE)" .venvs/interop/bin/pytest -q -o addopts=-ra tests/interop
	PYTHONPATH=.venvs/tokenizers-1 .venvs/interop/bin/pytest -q tests/test_exports.py

# The C under ASan, UBSan and TSan, with each allocation failing in turn. Needs gcc, clang and clang's runtimes.
sanitize: engine
	$(IN_DEV) pytest -q --tb=short tests/c/sanitize.py

# The export on gcc, clang, C++ and aarch64, and sizes near 32 bits. .ci/run lists the Debian packages.
compilers: engine
	$(IN_DEV) pytest -q --tb=short tests/c/portability.py tests/c/huge.py

# The same, and then builds for Windows, macOS and WebAssembly. Needs Wine, Node and micromamba.
portability: compilers $(DEV)/zig
	[ -d .venvs/windows ] || micromamba create -y -q -p "$(CURDIR)/.venvs/windows" --platform win-64 -c conda-forge python=3.12
	$(IN_DEV) pytest -q --tb=short tests/c/other_systems.py

# Each of TARGETS (load, text, readers) for DURATION seconds. 0 is a short pass from a fixed seed.
DURATION ?= 600
fuzz: engine
	$(IN_DEV) python tests/fuzz/run.py $(DURATION) $(TARGETS)

docs: $(DEV)/zig engine
	$(IN_DEV) python tools/docs.py

# The rendered site in a browser. Needs chromium on the PATH.
site: docs
	$(IN_DEV) pytest -q --tb=short tests/site/in_chromium.py

# Each page runs as a reader would copy it, and its stored outputs are current.
pages: engine
	$(IN_DEV) python tools/check_pages.py

# The Linux wheel, in dist/, audited and then tried with no compiler on the PATH.
wheel: $(DEV)/ready
	$(DEV)/bin/pip install -q auditwheel patchelf
	rm -rf build/wheel dist
	$(IN_DEV) python -m build --outdir build/wheel
	$(IN_DEV) auditwheel repair --wheel-dir dist build/wheel/*.whl
	WHEEL="$$(ls $(CURDIR)/dist/*.whl)" $(IN_DEV) pytest -q tests/test_install.py -k no_compiler

# The tests of threads and twins with no GIL. That Python comes from conda-forge.
FREE := .venvs/free-threaded
free-threaded:
	[ -d $(FREE) ] || micromamba create -y -q -p "$(CURDIR)/$(FREE)" -c conda-forge python-freethreading=3.14 pip
	$(FREE)/bin/python -m pip install -q -e . pytest
	$(FREE)/bin/python -m pytest -q tests/test_any_system.py tests/test_sharing.py tests/test_twins.py

# The main job on real text. CORPUS=path chooses the text.
demo: .venvs/demo/ready
	.venvs/demo/bin/python tools/demo.py $(CORPUS)

# ROWS="headlines everyday" runs only those, ROWS=--list names them, and ROWS=--save keeps the results for the docs.
# The texts are built from Debian packages: run `apt-get update` first.
bench: .venvs/bench/ready .venvs/interop/ready $(VOCABULARIES)
	.venvs/interop/bin/pip install -q trl==1.20.0 semchunk semantic-text-splitter chonkie orjson
	.venvs/interop/bin/pip install -q fastokens==0.3.5 snaptokens==0.2.6 gigatoken==0.10.0
	.venvs/bench/bin/python setup.py -q build_ext --inplace
	.venvs/bench/bin/python benchmarks/run.py --held-out $(ROWS)

# Write everything under bpe_nbdev/ from the notebooks.
export: $(DEV)/ready
	$(IN_DEV) python tools/generate.py

engine: $(DEV)/ready
	$(IN_DEV) python setup.py -q build_ext --inplace

.venvs/demo/ready: settings.ini setup.py $(wildcard bpe_nbdev/csrc/*)
	$(PYTHON) -m venv .venvs/demo
	.venvs/demo/bin/pip install -q -e .
	touch $@

.venvs/bench/ready: settings.ini setup.py benchmarks/requirements.txt
	$(PYTHON) -m venv .venvs/bench
	.venvs/bench/bin/pip install -q -e . -r benchmarks/requirements.txt
	touch $@

$(DEV)/ready: settings.ini setup.py
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install -q -e ".[dev]" $(filter-out $(HEAVY),$(PINS))
	touch $@

$(DEV)/zig: $(DEV)/ready
	$(DEV)/bin/pip install -q ziglang playwright huggingface_hub
	touch $@

# Apart from the rest, because transformers asks for a later huggingface_hub than we do.
.venvs/lowest-heavy/ready: settings.ini setup.py
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -e . pytest $(filter $(HEAVY) numpy==% sentencepiece==%,$(LOWEST))
	touch $@

.venvs/interop/ready: settings.ini setup.py tests/interop/requirements.txt
	$(PYTHON) -m venv .venvs/interop
	.venvs/interop/bin/pip install -q -e . -r tests/interop/requirements.txt
	.venvs/interop/bin/pip install -q --no-deps megatron-core  # only its reader of shards is used
	touch $@

# transformers needs tokenizers below 0.24, so 1.0 lies apart, to be put first on the path.
.venvs/tokenizers-1/ready: .venvs/interop/ready
	.venvs/interop/bin/pip install -q --upgrade --no-deps --target $(@D) "tokenizers>=1,<2"
	touch $@

$(VOCABULARIES): tools/vocabularies.py | $(DEV)/ready
	$(DEV)/bin/python tools/vocabularies.py $(@D)
	touch $@

.venvs/llama/bin/llama-tokenize:
	micromamba create -y -q -p "$(CURDIR)/.venvs/llama" -c conda-forge "llama.cpp=9222=cpu*"
