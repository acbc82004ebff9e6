{% macro preamble() %}
permissions:
  contents: read

defaults:
  run:
    shell: bash
    working-directory: [[ folder | yaml ]]

env:
  # What pip installs to get patchq: `install` under [ci] in patchq.toml.
  PATCHQ_INSTALL: [[ config.ci.install | yaml if config.ci.install else "${{ vars.PATCHQ_INSTALL }}" ]]
{%- endmacro %}

{# A push does not cancel a run by hand, which builds more. #}
{% macro cancel_superseded() %}
concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true
{%- endmacro %}

{% macro install(history=false) %}
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
{% if history %}
          fetch-depth: 0
{% endif %}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install patchq
        run: python -m pip install -- "${PATCHQ_INSTALL:?Set this repository variable, or ci.install in patchq.toml}"
{%- endmacro %}

{# A job for each entry. `label` tells them apart. #}
{% macro matrix(name, label, entries) %}
    name: [[ name ]][[ " (${{ matrix.%s }})" % label if label else "" ]][[ suffix ]]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
{%- for entry in entries %}

          - [[ entry | yaml ]]
{%- endfor %}
{%- endmacro %}

{# For a job that `matrix` began. #}
{% macro toolchain(key) %}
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
[[ cache(key) ]]
          restore-keys: [[ prefix ]]-[[ key ]]/
{%- endmacro %}

{# Ends such a job. A pull request's code could write any verdict, so its caches are never saved. #}
{% macro save(key) %}
      - uses: actions/cache/save@v5
        if: always() && github.event_name != 'pull_request' && github.event_name != 'merge_group'
        with:
[[ cache(key) ]]
{%- endmacro %}

{% macro cache(key) %}
          path: [[ ["~/.cache/patchq", "~/.cache/ccache", "~/Library/Caches/patchq", "~/Library/Caches/ccache", folder / ".patchq/verdicts"] | join("\n") | yaml ]]
          key: [[ prefix ]]-[[ key ]]/${{ github.run_id }}-${{ github.run_attempt }}
{%- endmacro %}

{# Fails the job if the gate fails. #}
{% macro report(name) %}
      - name: Report
        run: >-
          patchq report "$RUNNER_TEMP"/saved/*.json --github --markdown "$GITHUB_STEP_SUMMARY"
          --html "$RUNNER_TEMP/report/report.html" --junit "$RUNNER_TEMP/report/junit.xml"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: [[ name ]]
          path: ${{ runner.temp }}/report
          overwrite: true
{%- endmacro %}
