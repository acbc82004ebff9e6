# For a project in a folder of its repository, set `entry: sh -c 'cd FOLDER && patchq check'`.
- id: patchq-check
  name: patchq check
  description: Lint the patch series, without building it
  entry: patchq check
  language: python
  pass_filenames: false
  # A commit that only deletes a patch or a test gives pre-commit no file to match.
  always_run: true
