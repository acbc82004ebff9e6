{% import "steps.yml" as steps with context %}
{% macro wheel(entries) %}
[[ steps.matrix("wheel", "target", entries) ]]
    env:
      ARGUMENTS: ${{ matrix.arguments }}
    steps:
[[ steps.install() ]]
[[ steps.toolchain("wheel-${{ matrix.target }}") ]]
      - name: Build
        run: bash -c "patchq build $ARGUMENTS"
{% if config.test.command %}
      - name: Test
        run: bash -c "patchq test $ARGUMENTS"
{% endif %}
[[ steps.save("wheel-${{ matrix.target }}") ]]
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: [[ (folder / "dist/*.whl") | yaml ]]
          if-no-files-found: error
          overwrite: true
{%- endmacro %}
name: [[ prefix ]] wheels

on:
  push:
    branches: [main, master]
    tags: ["**"]
  workflow_dispatch:

[[ steps.cancel_superseded() ]]

[[ steps.preamble() ]]

jobs:
{% if on_push %}
  wheel:
[[ wheel(on_push) ]]
{% endif %}
{% if on_tag %}

  release-wheel:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
[[ wheel(on_tag) ]]
{% endif %}
{% if config.ci.publish %}

  # It runs only if every wheel was built and tested, so that no index loses its wheel.
  index:
    name: index[[ suffix ]]
    needs:
{% if on_push %}
      - wheel
{% endif %}
{% if on_tag %}
      - release-wheel
{% endif %}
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
    name: publish[[ suffix ]]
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
{% endif %}
