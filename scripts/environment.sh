# Sourced by the other scripts. Changes to the project's root, and leaves the tool installed in .venv and on PATH.
# The first argument is what to install, such as ".[dev]". PYTHON chooses the interpreter.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "error: patchq needs Python 3.11 or later. Install it, or name it: PYTHON=python3.12 $0" >&2
        exit 3
    fi
    "$python" -m venv --clear .venv
fi
echo "Installing patchq into .venv" >&2
.venv/bin/python -m pip install --quiet --editable "$1"
# As pip does in an ordinary install. Without it, PYTHONDONTWRITEBYTECODE makes each command compile the tool anew.
.venv/bin/python -m compileall -q tool
export PATH="$PWD/.venv/bin:$PATH"

# install_engine [OPTIONS OF patchq build...] builds the engine's wheel, and installs it into .venv.
install_engine() {
    local wheel
    wheel=$(patchq build "$@")
    python -m pip install --quiet "$wheel"
}
