# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: 5c41e9d9c687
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
    name: rebase
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": ""}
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
          key: patchq-rebase/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-rebase/
      - name: Build and test it there
        run: patchq rebase HEAD && patchq test

      - uses: actions/cache/save@v5
        if: always() && github.event_name != 'pull_request' && github.event_name != 'merge_group'
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-rebase/${{ github.run_id }}-${{ github.run_attempt }}

  # Each target's proofs, and upstream's own tests. Exit status 1 is left to the job below.
  prove:
    name: prove (${{ matrix.label }})
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": "", "label": "cpu", "command": "patchq check --prove --target=cpu --with=server --needing=server", "number": 1}
          - {"target": "sycl", "runner": "ubuntu-24.04", "minutes": 300, "setup": "scripts/install-sycl", "variables": "ONEAPI_DEVICE_SELECTOR=opencl:cpu", "label": "sycl", "command": "patchq check --prove --target=sycl --needing=sycl", "number": 2}
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": "", "label": "upstream's suite", "command": "patchq check --suite", "number": 3}
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": "", "label": "as the gate", "command": "patchq check --prove", "number": 4}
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
        run: bash -ec "$SETUP"
      - name: Set the target's variables
        if: matrix.variables != ''
        env:
          VARIABLES: ${{ matrix.variables }}
        run: printf '%s\n' "$VARIABLES" >>"$GITHUB_ENV"
      - uses: actions/cache/restore@v5
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-nightly-${{ matrix.number }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-nightly-${{ matrix.number }}/
      - name: Prove
        env:
          PROVE: ${{ matrix.command }}
          NUMBER: ${{ matrix.number }}
        run: bash -c "$PROVE"' --save "$RUNNER_TEMP/saved/$NUMBER.json"' || test $? = 1
      - uses: actions/cache/save@v5
        if: always() && github.event_name != 'pull_request' && github.event_name != 'merge_group'
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-nightly-${{ matrix.number }}/${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        with:
          name: saved-${{ matrix.number }}
          path: ${{ runner.temp }}/saved
          if-no-files-found: error
          overwrite: true

  # One page for the whole series, with a verdict for each patch and target.
  report:
    needs: prove
    if: ${{ !cancelled() }}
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
          pattern: saved-*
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
