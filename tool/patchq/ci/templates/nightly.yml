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
[[ steps.matrix("rebase", "", [default]) ]]
    steps:
[[ steps.install() ]]
      - name: Try the series on upstream's head
        id: trial
        run: patchq rebase HEAD --dry-run
      - name: Find the first commit that it does not apply to
        if: failure() && steps.trial.outcome == 'failure'
        run: patchq bisect --upstream HEAD
{% if config.test.command or config.build.project or config.build.command %}
[[ steps.toolchain("rebase") ]]
      - name: Build and test it there
        run: patchq rebase HEAD && patchq [[ "test" if config.test.command else "build" ]]

[[ steps.save("rebase") ]]
{% endif %}
{% endif %}
{% if proofs %}

  # Each target's proofs, and upstream's own tests. Exit status 1 is left to the job below.
  prove:
[[ steps.matrix("prove", "label", proofs) ]]
    steps:
[[ steps.install() ]]
[[ steps.toolchain("nightly-${{ matrix.number }}") ]]
      - name: Prove
        env:
          PROVE: ${{ matrix.command }}
          NUMBER: ${{ matrix.number }}
        run: bash -c "$PROVE"' --save "$RUNNER_TEMP/saved/$NUMBER.json"' || test $? = 1
[[ steps.save("nightly-${{ matrix.number }}") ]]
      - uses: actions/upload-artifact@v6
        with:
          name: saved-${{ matrix.number }}
          path: ${{ runner.temp }}/saved
          if-no-files-found: error
          overwrite: true

  # One page for the whole series, with a verdict for each patch and target.
  report:
{% if suffix %}
    name: report[[ suffix ]]
{% endif %}
    needs: prove
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
[[ steps.install() ]]
      - uses: actions/download-artifact@v7
        with:
          pattern: saved-*
          merge-multiple: true
          path: ${{ runner.temp }}/saved
[[ steps.report("report") ]]
{% endif %}
