# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: 999fda56209e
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
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "patchq setup cpu -o glibc=2.28", "variables": "", "arguments": "--target=cpu --with=server --option=cpu=all --option=glibc=2.28"}
          - {"target": "cuda", "runner": "ubuntu-24.04", "minutes": 360, "setup": "patchq setup cuda -o glibc=2.28", "variables": "", "arguments": "--target=cuda --with=server --option=cpu=all --option=glibc=2.28"}
          - {"target": "sycl", "runner": "ubuntu-24.04", "minutes": 300, "setup": "patchq setup sycl", "variables": "ONEAPI_DEVICE_SELECTOR=opencl:cpu", "arguments": "--target=sycl --with=server --option=cpu=all"}
          - {"target": "vulkan", "runner": "ubuntu-24.04", "minutes": 120, "setup": "patchq setup vulkan -o glibc=2.28", "variables": "", "arguments": "--target=vulkan --with=server --option=cpu=all --option=glibc=2.28"}
          - {"target": "metal", "runner": "macos-15", "minutes": 120, "setup": "", "variables": "", "arguments": "--target=metal --with=server"}
    env:
      ARGUMENTS: ${{ matrix.arguments }}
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
          key: patchq-wheel-${{ matrix.target }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-wheel-${{ matrix.target }}/
      - name: Build
        run: bash -c "patchq build $ARGUMENTS"
      - name: Test
        run: bash -c "patchq test $ARGUMENTS"
      - uses: actions/cache/save@v5
        if: always() && github.event_name != 'pull_request' && github.event_name != 'merge_group'
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-wheel-${{ matrix.target }}/${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: "dist/*.whl"
          if-no-files-found: error
          overwrite: true
