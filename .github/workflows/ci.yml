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
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3  # for Quarto and llama.cpp
        with:
          init-shell: none
      - run: bash .ci/run
      - uses: actions/upload-artifact@v6
        with:
          name: site
          path: _docs
