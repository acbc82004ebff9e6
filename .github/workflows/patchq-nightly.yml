# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: 75a7ff88894d
name: patchq nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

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
  rebase:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install patchq
        run: python -m pip install -- "${PATCHQ_INSTALL:?Set this repository variable, or ci.install in patchq.toml}"
      - name: Try the series on upstream's head
        id: trial
        run: patchq rebase HEAD --dry-run
      - name: Find the first commit that it does not apply to
        if: failure() && steps.trial.outcome == 'failure'
        run: patchq bisect --upstream HEAD

  # The proofs that need another target or a component.
  prove:
    name: prove (${{ matrix.target }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "ubuntu-latest", "setup": "", "command": "patchq check --prove --target=cpu --with=server --needing=server"}
          - {"target": "sycl", "runner": "ubuntu-latest", "setup": "scripts/install-sycl", "command": "patchq check --prove --target=sycl --needing=sycl"}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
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
        run: bash -c "$SETUP"
      - uses: actions/cache@v5
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-nightly-${{ matrix.target }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-nightly-${{ matrix.target }}/
      - name: Prove
        env:
          PROVE: ${{ matrix.command }}
        run: bash -c "$PROVE"' --save "$RUNNER_TEMP/saved/all.json"' || test $? = 1
      - name: Report
        run: >-
          patchq report "$RUNNER_TEMP"/saved/*.json --github --markdown "$GITHUB_STEP_SUMMARY"
          --html "$RUNNER_TEMP/report/report.html" --junit "$RUNNER_TEMP/report/junit.xml"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report-${{ matrix.target }}
          path: ${{ runner.temp }}/report
          overwrite: true
