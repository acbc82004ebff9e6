{% import "steps.yml" as steps with context %}
name: [[ prefix ]] gate

on:
  pull_request:
  merge_group:
  push:
    branches: [main, master]

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

[[ steps.preamble() ]]

jobs:
  check:
[[ steps.matrix("check", "shard", shards) ]]
    steps:
[[ steps.install(history=true) ]]
[[ steps.toolchain("gate-${{ matrix.shard }}") ]]
      # Exit status 1 is left to the job below, which sees all shards. The two variables would be in the cache's keys.
      - name: Check
        env:
          SHARD: ${{ matrix.shard }}
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >-
          env -u SHARD -u BASE patchq check [[ '--prove ${BASE:+--since "$BASE"} ' if config.test.command else "" ]]--shard "$SHARD/[[ config.ci.shards ]]"
          --save "$RUNNER_TEMP/saved/$SHARD.json" || test $? = 1
[[ steps.save("gate-${{ matrix.shard }}") ]]
      - uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/saved
          if-no-files-found: error
          overwrite: true

  # The check to require. It fails if a shard is missing, and so it must never be skipped.
  gate:
{% if suffix %}
    name: gate[[ suffix ]]
{% endif %}
    needs: check
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
[[ steps.install() ]]
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/saved
[[ steps.report("report") ]]
