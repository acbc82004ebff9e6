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
[[ steps.matrix("wheel", "target", releases) ]]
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
