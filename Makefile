# Needs only Python 3.11 or later, make and a C compiler. Each job makes its own virtual environment.
PYTHON ?= python3
DEV := .venvs/dev
IN_DEV := PATH="$(CURDIR)/$(DEV)/bin:$$PATH"

.PHONY: demo test lint docs bench interop sanitize portability fuzz export engine

test: lint engine
	$(IN_DEV) nbdev_test --n_workers 2
	$(IN_DEV) pytest -q -n 2 --dist loadfile

lint: $(DEV)/ready
	$(IN_DEV) python tools/drift.py
	$(IN_DEV) ruff check
	$(IN_DEV) ruff format --check
	$(IN_DEV) mypy

# Tests against heavy peers, which the everyday environment does without. llama.cpp comes from conda-forge, through
# micromamba, unless LLAMA_TOKENIZE gives the path of a llama-tokenize that you have.
LLAMA_TOKENIZE ?= .venvs/llama/bin/llama-tokenize
interop: .venvs/interop/ready .venvs/tokenizers-1/ready $(LLAMA_TOKENIZE)
	.venvs/interop/bin/python setup.py -q build_ext --inplace
	LLAMA_TOKENIZE="$(LLAMA_TOKENIZE)" .venvs/interop/bin/pytest -q -o addopts=-ra tests/interop
	PYTHONPATH=.venvs/tokenizers-1 .venvs/interop/bin/pytest -q tests/test_exports.py

# The C under ASan, UBSan and TSan, with each allocation failing in turn. Needs gcc, clang and clang's runtimes.
sanitize: engine
	$(IN_DEV) pytest -q --tb=short tests/c/sanitize.py

# The export on gcc, clang, C++ and aarch64, and sizes near 32 bits. .ci/run lists the Debian packages.
portability: engine
	$(IN_DEV) pytest -q --tb=short tests/c/portability.py tests/c/huge.py

# Each of TARGETS (load, text, readers) for DURATION seconds. 0 is a short pass from a fixed seed.
DURATION ?= 600
fuzz: engine
	$(IN_DEV) python tests/fuzz/run.py $(DURATION) $(TARGETS)

docs: $(DEV)/ready
	$(IN_DEV) python tools/docs.py

# The main job on real text. CORPUS=path chooses the text.
demo: .venvs/demo/ready
	.venvs/demo/bin/python tools/demo.py $(CORPUS)

# ROWS="train-split decode" runs only those. The text is built from Debian packages: run `apt-get update` first.
bench: .venvs/bench/ready
	.venvs/bench/bin/python setup.py -q build_ext --inplace
	.venvs/bench/bin/python benchmarks/run.py $(ROWS)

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
	$(DEV)/bin/pip install -q -e ".[dev]"
	touch $@

.venvs/interop/ready: settings.ini setup.py tests/interop/requirements.txt
	$(PYTHON) -m venv .venvs/interop
	.venvs/interop/bin/pip install -q -e . -r tests/interop/requirements.txt
	touch $@

# transformers needs tokenizers below 0.24, so 1.0 lies apart, to be put first on the path.
.venvs/tokenizers-1/ready: .venvs/interop/ready
	.venvs/interop/bin/pip install -q --upgrade --no-deps --target $(@D) "tokenizers>=1,<2"
	touch $@

.venvs/llama/bin/llama-tokenize:
	micromamba create -y -q -p "$(CURDIR)/.venvs/llama" -c conda-forge "llama.cpp=9222=cpu*"
