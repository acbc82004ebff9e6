{% import "steps.yml" as steps with context %}
name: [[ prefix ]] wheels

on:
  push:
    branches: [main, master]
    tags: ["**"]
  workflow_dispatch:

[[ steps.preamble() ]]

jobs:
  wheel:
    name: wheel (${{ matrix.target }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
{% for job in targets.values() %}
          - [[ job | yaml ]]
{% endfor %}
    env:
      TARGET: ${{ matrix.target }}
    steps:
[[ steps.install() ]]
[[ steps.toolchain("wheel-${{ matrix.target }}") ]]
      - name: Build
        run: patchq build --target "$TARGET"
{% if config.test.command %}
      - name: Test
        run: patchq test --target "$TARGET"
{% endif %}
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: [[ (folder / "dist/*.whl") | yaml ]]
          if-no-files-found: error
          overwrite: true
