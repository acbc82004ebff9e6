# Sourced by the install scripts. Leaves the tool on PATH, and in $toolchains the folder where it looks for toolchains.

source "$(dirname "${BASH_SOURCE[0]}")/environment.sh" .
toolchains=$(python -c 'from patchq.build.toolchain.probe import toolchain_folder; print(toolchain_folder())')
mkdir -p "$toolchains"
echo "Installing into $toolchains" >&2

# from_conda_forge FOLDER PACKAGE...: makes the folder hold these packages. The user's own conda has their mirrors, so
# it is used if there is one. The marker is written last, so that an interrupted install is begun again.
from_conda_forge() {
    local folder=$1 conda
    shift
    [ "$(cat "$folder/patchq-installed" 2>/dev/null)" != "$*" ] || return 0
    rm -rf "$folder"
    if conda=$(type -P micromamba || type -P mamba || type -P conda); then
        "$conda" create --yes --quiet --override-channels --channel conda-forge --prefix "$folder" "$@"
    else
        python -m pip install --quiet "py-rattler>=0.30,<0.31"
        python scripts/conda_install.py "$folder" "$@"
    fi
    echo "$*" >"$folder/patchq-installed"
}
