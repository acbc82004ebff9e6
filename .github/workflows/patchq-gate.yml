# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: bd26d1a551d0
name: patchq gate

on:
  pull_request:
  merge_group:
  push:
    branches: [main, master]

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

permissions:
  contents: read

defaults:
  run:
    shell: bash
    working-directory: "."

env:
  # What pip installs to get patchq: `install` under [ci] in patchq.toml.
  PATCHQ_INSTALL: "."

jobs:
  check:
    name: check (${{ matrix.shard }})
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": "", "shard": 1}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install patchq
        run: python -m pip install -- "${PATCHQ_INSTALL:?Set this repository variable, or ci.install in patchq.toml}"
      - name: Install ccache
        continue-on-error: true
        run: command -v ccache || brew install ccache || { sudo apt-get update && sudo apt-get install --yes ccache; }
      - name: Install the toolchain
        if: matrix.setup != ''
        env:
          SETUP: ${{ matrix.setup }}
        run: bash -ec "$SETUP"
      - name: Set the target's variables
        if: matrix.variables != ''
        env:
          VARIABLES: ${{ matrix.variables }}
        run: printf '%s\n' "$VARIABLES" >>"$GITHUB_ENV"
      - uses: actions/cache/restore@v5
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-gate-${{ matrix.shard }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-gate-${{ matrix.shard }}/
      # Exit status 1 is left to the job below, which sees all shards. The two variables would be in the cache's keys.
      - name: Check
        env:
          SHARD: ${{ matrix.shard }}
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >-
          env -u SHARD -u BASE patchq check --prove ${BASE:+--since "$BASE"} --shard "$SHARD/1"
          --save "$RUNNER_TEMP/saved/$SHARD.json" || test $? = 1
      - uses: actions/cache/save@v5
        if: always() && github.event_name != 'pull_request' && github.event_name != 'merge_group'
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-gate-${{ matrix.shard }}/${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/saved
          if-no-files-found: error
          overwrite: true

  # The check to require. It fails if a shard is missing, and so it must never be skipped.
  gate:
    needs: check
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install patchq
        run: python -m pip install -- "${PATCHQ_INSTALL:?Set this repository variable, or ci.install in patchq.toml}"
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/saved
      - name: Report
        run: >-
          patchq report "$RUNNER_TEMP"/saved/*.json --github --markdown "$GITHUB_STEP_SUMMARY"
          --html "$RUNNER_TEMP/report/report.html" --junit "$RUNNER_TEMP/report/junit.xml"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/report
          overwrite: true
