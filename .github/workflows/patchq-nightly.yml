# Written by `patchq init --ci github`, which writes it again unless it is edited. Digest: d32d1680697e
name: patchq nightly

on:
  schedule:
    - cron: "17 3 * * *"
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
  # This job runs upstream's code, so it can only read. It fails where something stands in the way.
  bump:
    name: bump
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": ""}
    outputs:
      moved: ${{ steps.pack.outputs.moved }}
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
          key: patchq-bump/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-bump/
      - name: Move the pin as far as all holds
        env:
          TAGS: ""
        run: |
          # Until this token comes again, the runner obeys no command in a log.
          token=$(python -c 'import secrets; print(secrets.token_hex())')
          echo "::stop-commands::$token"
          trap 'echo "::$token::"' EXIT
          patchq bump ${TAGS:+"--tags=$TAGS"} --markdown "$RUNNER_TEMP/bump/text.md" 2>&1
      - name: Pack the change
        id: pack
        if: ${{ !cancelled() }}
        env:
          PATCHES: "patches"
        run: |
          test -e "$RUNNER_TEMP/bump/text.md" || exit 0
          cat "$RUNNER_TEMP/bump/text.md" >>"$GITHUB_STEP_SUMMARY"
          test ! -d .patchq/attempts || cp -R .patchq/attempts "$RUNNER_TEMP/bump/"
          git diff --quiet HEAD -- patchq.toml && exit 0
          git add --update :/
          test ! -d "$PATCHES" || git --literal-pathspecs add --all -- "$PATCHES"
          git diff-index --cached --patch --binary HEAD >"$RUNNER_TEMP/bump/change.diff"
          echo moved=true >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: bump
          path: ${{ runner.temp }}/bump
          if-no-files-found: ignore
          overwrite: true
      - uses: actions/cache/save@v5
        if: always() && github.event_name != 'pull_request' && github.event_name != 'merge_group'
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-bump/${{ github.run_id }}-${{ github.run_attempt }}

  # This job can write, so it runs nothing but git and gh.
  pull-request:
    needs: bump
    # A schedule runs on the default branch. A run by hand on another leaves the pull request alone.
    if: >-
      !cancelled() && needs.bump.outputs.moved == 'true'
      && (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    concurrency: patchq-pull-request
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          token: ${{ secrets.PATCHQ_TOKEN || github.token }}
      - uses: actions/download-artifact@v7
        with:
          name: bump
          path: ${{ runner.temp }}/bump
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ secrets.PATCHQ_TOKEN || github.token }}
          BASE: ${{ github.ref_name }}
        run: |
          cd "$(git rev-parse --show-toplevel)"
          branch=patchq-bump
          text=$RUNNER_TEMP/bump/text.md
          title=$(sed -n '1s/^## //p' "$text")
          bot='41898282+github-actions[bot]@users.noreply.github.com'
          last=$(git ls-remote origin "refs/heads/$branch" | cut -f 1)
          if [ -n "$last" ]; then
            git fetch --quiet --depth=1 origin "refs/heads/$branch"
            if [ "$(git log -1 --format=%ce "$last")" != "$bot" ]; then
              echo "::error::Someone has worked on $branch, so it is left alone. Merge it and delete it."
              exit 1
            fi
          fi
          git apply --index --whitespace=nowarn "$RUNNER_TEMP/bump/change.diff"
          GIT_AUTHOR_NAME='github-actions[bot]' GIT_AUTHOR_EMAIL=$bot \
            GIT_COMMITTER_NAME='github-actions[bot]' GIT_COMMITTER_EMAIL=$bot git commit --quiet --message="$title"
          if [ -z "$last" ] || ! git diff --quiet "$last" HEAD; then
            git push --force-with-lease="refs/heads/$branch:$last" origin "HEAD:refs/heads/$branch"
          fi
          # A fork may have a branch of the same name.
          number=$(gh pr list --head "$branch" --base "$BASE" --json number,isCrossRepository \
            --jq 'map(select(.isCrossRepository | not))[0].number // empty')
          if [ -n "$number" ]; then
            gh pr edit "$number" --title "$title" --body-file "$text"
          else
            gh pr create --head "$branch" --base "$BASE" --title "$title" --body-file "$text"
          fi

  test:
    name: test (${{ matrix.label }})
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {"target": "cpu", "runner": "macos-15", "minutes": 120, "setup": "", "variables": "", "label": "cpu on macos-15", "arguments": "--target=cpu"}
          - {"target": "vulkan", "runner": "ubuntu-24.04", "minutes": 120, "setup": "patchq setup vulkan -o lavapipe", "variables": "", "label": "vulkan on ubuntu-24.04", "arguments": "--target=vulkan --option=lavapipe=on"}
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
          key: patchq-test-${{ matrix.target }}-${{ matrix.runner }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: patchq-test-${{ matrix.target }}-${{ matrix.runner }}/
      - name: Test
        run: bash -c "patchq test $ARGUMENTS"
      - uses: actions/cache/save@v5
        if: always() && github.event_name != 'pull_request' && github.event_name != 'merge_group'
        with:
          path: "~/.cache/patchq\n~/.cache/ccache\n~/Library/Caches/patchq\n~/Library/Caches/ccache\n.patchq/verdicts"
          key: patchq-test-${{ matrix.target }}-${{ matrix.runner }}/${{ github.run_id }}-${{ github.run_attempt }}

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
          - {"target": "sycl", "runner": "ubuntu-24.04", "minutes": 300, "setup": "patchq setup sycl -o onednn", "variables": "ONEAPI_DEVICE_SELECTOR=opencl:cpu", "label": "sycl", "command": "patchq check --prove --target=sycl --option=split=on --option=onednn=on --needing=sycl", "number": 2}
          - {"target": "vulkan", "runner": "ubuntu-24.04", "minutes": 120, "setup": "patchq setup vulkan -o lavapipe", "variables": "", "label": "vulkan", "command": "patchq check --prove --target=vulkan --option=lavapipe=on --needing=vulkan", "number": 3}
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": "", "label": "upstream's suite", "command": "patchq check --suite", "number": 4}
          - {"target": "cpu", "runner": "ubuntu-24.04", "minutes": 120, "setup": "", "variables": "", "label": "as the gate", "command": "patchq check --prove", "number": 5}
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
