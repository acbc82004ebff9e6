# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: 56e795453b23
name: patchq wheels

on:
  push:
    branches: [main, master]
    tags: ["**"]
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
  wheel:
    name: wheel (${{ matrix.target }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "ubuntu-latest", "setup": ""}
          - {"target": "cuda", "runner": "ubuntu-latest", "setup": "scripts/install-cuda"}
          - {"target": "sycl", "runner": "ubuntu-latest", "setup": "scripts/install-sycl"}
          - {"target": "metal", "runner": "macos-latest", "setup": ""}
    env:
      TARGET: ${{ matrix.target }}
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
          key: patchq-wheel-${{ matrix.target }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-wheel-${{ matrix.target }}/
      - name: Build
        run: patchq build --target "$TARGET"
      - name: Test
        run: patchq test --target "$TARGET"
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: "dist/*.whl"
          if-no-files-found: error
          overwrite: true
