{% import "steps.yml" as steps with context %}
name: [[ prefix ]] gate

on:
  pull_request:
  push:
    branches: [main, master]

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

[[ steps.preamble() ]]

jobs:
  check:
    name: check (${{ matrix.shard }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
{% for shard in range(1, config.ci.shards + 1) %}
          - [[ dict(targets.cpu, shard=shard) | yaml ]]
{% endfor %}
    steps:
[[ steps.install(history=true) ]]
[[ steps.toolchain("gate-${{ matrix.shard }}") ]]
      # Exit status 1 is left to the job below, so that this one still saves its cache.
      - name: Check
        env:
          SHARD: ${{ matrix.shard }}
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >-
          patchq check [[ '--prove ${BASE:+--since "$BASE"} ' if config.test.command else "" ]]--shard "$SHARD/[[ config.ci.shards ]]"
          --save "$RUNNER_TEMP/saved/$SHARD.json" || test $? = 1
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
    runs-on: ubuntu-latest
    steps:
[[ steps.install() ]]
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/saved
[[ steps.report("report") ]]
