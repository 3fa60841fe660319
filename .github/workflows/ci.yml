name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2  # for Quarto and llama.cpp
        with:
          init-shell: none
      - run: bash .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: _docs
