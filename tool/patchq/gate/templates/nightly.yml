{% import "steps.yml" as steps with context %}
name: [[ prefix ]] nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

[[ steps.preamble() ]]

jobs:
{% if config.upstream.git %}
  rebase:
    runs-on: ubuntu-latest
    steps:
[[ steps.install() ]]
      - name: Try the series on upstream's head
        id: trial
        run: patchq rebase HEAD --dry-run
      - name: Find the first commit that it does not apply to
        if: failure() && steps.trial.outcome == 'failure'
        run: patchq bisect --upstream HEAD
{% endif %}
{% if proofs %}

  # The proofs that need another target or a component.
  prove:
    name: prove (${{ matrix.target }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
{% for job in proofs %}
          - [[ job | yaml ]]
{% endfor %}
    steps:
[[ steps.install() ]]
[[ steps.toolchain("nightly-${{ matrix.target }}") ]]
      - name: Prove
        env:
          PROVE: ${{ matrix.command }}
        run: bash -c "$PROVE"' --save "$RUNNER_TEMP/saved/all.json"' || test $? = 1
[[ steps.report("report-${{ matrix.target }}") ]]
{% endif %}
