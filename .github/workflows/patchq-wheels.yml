# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: 6e4a969f86b1
name: patchq wheels

on:
  push:
    branches: [main, master]
    tags: ["**"]
  workflow_dispatch:

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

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

  release-wheel:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    name: wheel (${{ matrix.target }})
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cuda", "runner": "ubuntu-24.04", "minutes": 360, "setup": "patchq setup cuda -o glibc=2.28", "variables": "", "arguments": "--target=cuda --with=server --option=cpu=all --option=glibc=2.28 '--option=arch=75-real;80-real;90;120a-real'"}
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

  # It runs only if every wheel was built and tested, so that no index loses its wheel.
  index:
    name: index
    needs:
      - wheel
      - release-wheel
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    defaults:
      run:
        shell: bash
        working-directory: .
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install dumb-pypi
        run: python -m pip install dumb-pypi==1.15.0
      - uses: actions/download-artifact@v7
        with:
          pattern: wheel-*
          merge-multiple: true
          path: wheels
      - name: Write an index for each target
        env:
          TAG: ${{ github.ref_name }}
        shell: python
        run: |
          import hashlib, json, os, pathlib, subprocess, sys, urllib.parse

          release = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/releases/download/".format_map(os.environ)
          release += urllib.parse.quote(os.environ["TAG"])
          lists = {}
          for wheel in sorted(pathlib.Path("wheels").glob("*.whl")):
              target = wheel.name.split("-")[1].partition("+")[2].rpartition(".")[0]  # of NAME-VERSION+TARGET.ID-*
              entry = {"filename": wheel.name, "hash": "sha256=" + hashlib.sha256(wheel.read_bytes()).hexdigest()}
              lists.setdefault(target, []).append(json.dumps(entry))
          for target, lines in lists.items():
              options = ["--package-list-json=-", f"--packages-url={release}", f"--output-dir=site/{target}"]
              command = [sys.executable, "-m", "dumb_pypi.main", *options]
              subprocess.run(command, input="\n".join(lines), text=True, check=True)
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site

  # This job can write, so it runs nothing but gh.
  publish:
    name: publish
    needs: index
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: github-pages
    permissions:
      contents: write
      pages: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: wheel-*
          merge-multiple: true
          path: wheels
      - name: Add the wheels to the tag's release
        working-directory: wheels
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          TAG: ${{ github.ref_name }}
        run: |
          gh release view -- "$TAG" >/dev/null || gh release create --verify-tag --notes= -- "$TAG"
          gh release upload --clobber -- "$TAG" ./*.whl
      - uses: actions/deploy-pages@v4
