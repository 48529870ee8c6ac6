name: studies

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  qwen:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 120
    env:
      PIP_CONSTRAINT: docker/requirements.txt
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          clean: false
      - name: Clean the checkout, but keep the environment
        run: git reset --hard && git clean -ffdx --exclude=/.venv
      - name: Set up, and check the machine
        id: setup
        run: |
          python3 bootstrap.py --version
          .venv/bin/ticketproof fetch qwen2.5-0.5b
          .venv/bin/ticketproof doctor --device cuda --model qwen2.5-0.5b
      - name: Check CUDA against the CPU and the reference loop
        run: .venv/bin/pytest -m device --ticket-device cuda --ticket-model qwen2.5-0.5b
      - name: Record study 1, Qwen2.5-0.5B under the token trie
        run: >-
          .venv/bin/pytest -m gpu --snapshot-update --ticket-device cuda
          --ticket-suite fixtures/support --ticket-model qwen2.5-0.5b
          --ticket-reports reports/study-1
      - name: Record study 2, Qwen2.5-7B on llama.cpp
        if: ${{ !cancelled() && steps.setup.outcome == 'success' }} # it shares no CUDA code
        run: >-
          .venv/bin/pytest -m gpu --snapshot-update --ticket-device cuda
          --ticket-suite fixtures/dossiers --ticket-server llama.cpp
          --ticket-model qwen2.5-7b-gguf --ticket-reports reports/study-2
      - name: Time CUDA beside transformers' generate
        if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        run: >-
          .venv/bin/pytest benchmarks/test_decoding.py -k "not xgrammar" --generate=64
          --ticket-device cuda --ticket-model qwen2.5-0.5b --benchmark-json reports/decoding.json
      # The runner holds no token that can write, so a person reviews and commits the baselines.
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }}
        with:
          name: studies
          path: |
            reports/
            tests/gpu/__snapshots__/*qwen*
