# Sourced by the install scripts. Leaves the tool on PATH, and in $toolchains the folder where it looks for toolchains.

source "$(dirname "${BASH_SOURCE[0]}")/environment.sh" .
toolchains=$(python -c 'from patchq.build.probe import toolchain_folder; print(toolchain_folder())')
mkdir -p "$toolchains"
echo "Installing into $toolchains" >&2
