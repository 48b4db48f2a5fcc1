name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # new releases of the dependencies

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: make lint

  test:
    name: Python ${{ matrix.python }}, ${{ matrix.dependencies }} dependencies
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
        dependencies: [newest]
        include:
          - python: "3.12"
            dependencies: oldest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - if: matrix.dependencies == 'oldest'
        run: echo "PIP_CONSTRAINT=$PWD/.github/oldest.txt" >> "$GITHUB_ENV"
      - run: make test

  bridges:
    name: PyTorch, JAX and NumPyro
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: make bridges

  # The parts that depend on the machine or the interpreter, where not all of the test dependencies have wheels.
  platform:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, python: "3.13" }
          - { os: macos-15-intel, python: "3.12" }
          - { os: windows-latest, python: "3.13" }
          - { os: ubuntu-24.04-arm, python: "3.13" }
          - { os: ubuntu-latest, python: "3.14t" }
          - { os: ubuntu-latest, python: "3.15" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install --prefer-binary --editable . scipy pytest hypothesis mpmath
      - run: python examples/hmlstm.py
      - run: >-
          python -m pytest -q -m "not gpu"
          tests/backends/cpu tests/pyinternals tests/loops tests/core tests/transforms/scalar tests/test_workloads.py
