{% import "steps.yml" as steps with context %}
name: [[ prefix ]] nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

[[ steps.cancel_superseded() ]]

[[ steps.preamble() ]]

jobs:
{% if config.upstream.git %}
  # This job runs upstream's code, so it can only read. It fails where something stands in the way.
  bump:
[[ steps.matrix("bump", "", [default]) ]]
    outputs:
      moved: ${{ steps.pack.outputs.moved }}
    steps:
[[ steps.install() ]]
[[ steps.toolchain("bump") ]]
      - name: Move the pin as far as all holds
        env:
          TAGS: [[ config.ci.bump_tags | yaml ]]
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
          PATCHES: [[ config.queue.patches | yaml ]]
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
[[ steps.save("bump") ]]

  # This job can write, so it runs nothing but git and gh.
  pull-request:
{% if suffix %}
    name: pull-request[[ suffix ]]
{% endif %}
    needs: bump
    # A schedule runs on the default branch. A run by hand on another leaves the pull request alone.
    if: >-
      !cancelled() && needs.bump.outputs.moved == 'true'
      && (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    concurrency: [[ prefix ]]-pull-request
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
          branch=[[ prefix ]]-bump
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
{% endif %}
{% if tests %}

  test:
[[ steps.matrix("test", "label", tests) ]]
    env:
      ARGUMENTS: ${{ matrix.arguments }}
    steps:
[[ steps.install() ]]
[[ steps.toolchain("test-${{ matrix.target }}-${{ matrix.runner }}") ]]
      - name: Test
        run: bash -c "patchq test $ARGUMENTS"
[[ steps.save("test-${{ matrix.target }}-${{ matrix.runner }}") ]]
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
