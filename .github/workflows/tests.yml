name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  not-gpu:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python3 bootstrap.py -m "not gpu"
      - run: python3 bootstrap.py -m slow
      - name: Lint and types
        if: matrix.python == '3.11'
        run: |
          .venv/bin/ruff check .
          .venv/bin/ruff format --check .
          .venv/bin/mypy
      - name: Compare the snapshots with the merge base's, with no model
        if: matrix.python == '3.11' && github.event_name == 'pull_request'
        run: >-
          python3 bootstrap.py -m gpu --ticket-from-snapshots
          --ticket-baseline-ref "origin/$GITHUB_BASE_REF"
