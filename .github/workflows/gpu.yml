name: gpu

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: gpu-${{ github.ref }}
  cancel-in-progress: true

jobs:
  experiment:
    # A fork can edit this line, so the repository must also hold its runs for approval:
    # see docs/runner.md.
    if: >-
      github.event_name != 'pull_request'
      || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 30
    env:
      PIP_CONSTRAINT: docker/requirements.txt
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
          clean: false
      - name: Clean the checkout, but keep the environment
        run: git reset --hard && git clean -ffdx --exclude=/.venv
      - name: Set up, and check the machine
        run: |
          python3 bootstrap.py --version
          .venv/bin/ticketproof doctor --device cuda
      - name: Run the experiment
        env:
          BASE: ${{ github.base_ref || github.event.repository.default_branch }}
        run: >-
          .venv/bin/pytest -m gpu --ticket-device cuda --ticket-require-baseline
          --ticket-no-cache --ticket-baseline-ref "origin/$BASE" --junitxml reports/junit.xml
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports/
