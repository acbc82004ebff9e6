#!/usr/bin/env bash
# Builds and tests the checkout that scripts/pack-gpu-tests has packed into this folder. It needs no network.
#   run build [OPTIONS OF patchq build]   builds for this machine's GPU alone, and installs the wheel
#   run test [OPTIONS OF pytest]          runs the patch tests
#   run parity                            compares speculative with plain generation, on tiny quantized models
# A step is stopped after nine minutes, with exit code 124. Run it again, and it goes on where it was.
set -euo pipefail
[[ ${1:-} =~ ^(build|test|parity)$ ]] || { sed -n '2,6s/^# //p' "$0" >&2 && exit 2; }
# SIGINT lets pytest print the failures so far.
[ -n "${PATCHQ_IS_TIMED:-}" ] || PATCHQ_IS_TIMED=1 exec timeout --signal=INT --kill-after=30 540 bash "$0" "$@"
cd "$(dirname "$0")"
target=$(<target)
step=$1
shift

make_environment() {
    local python=${PYTHON:-python3} pip=(wheels/pip-*.whl)
    "$python" -m venv --clear --without-pip .venv
    .venv/bin/python "${pip[0]}/pip" install --quiet --no-index --no-compile wheels/*.whl
    # A machine may have cuBLAS only as a pip package. patchq looks for one in the folder cuda of its toolchains.
    mkdir .venv/toolchains
    "$python" -c 'import importlib.util, os
if spec := importlib.util.find_spec("nvidia"):
    os.symlink(os.path.dirname(list(spec.submodule_search_locations)[0]), ".venv/toolchains/cuda")'
    touch .venv/complete
}

# The wheel is installed without its vendor's packages, so it takes the libraries that it was built against.
library_path() {
    patchq doctor --target "$target" --json | python -c 'import json, pathlib, sys
paths = [pathlib.Path(tool["path"]) for tool in json.load(sys.stdin)["targets"][0]["tools"]
         if tool["path"] and tool["name"] in ("nvcc", "libcublas", "icpx", "mkl")]
print(":".join(str(path.parents[1] / name) for path in paths for name in ("lib64", "lib")))'
}

# With no GPU every test would be skipped, and pytest would pass.
require_device() {
    [ -e .venv/built ] || { echo "error: run \`$0 build\` first" >&2 && exit 2; }
    LD_LIBRARY_PATH=$(library_path):${LD_LIBRARY_PATH:-}
    LD_LIBRARY_PATH=${LD_LIBRARY_PATH#:}
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH%:}
    python -m patchq_engine info
    python -c 'import sys; from patchq_engine.devices import missing_gpu; sys.exit(3 if missing_gpu() else 0)'
}

[ -e .venv/complete ] || make_environment
export PATH=$PWD/.venv/bin:$PATH PATCHQ_CACHE=$PWD/.venv/cache PATCHQ_TARGET=$target
[ ! -e .venv/toolchains/cuda ] || export PATCHQ_TOOLCHAINS=${PATCHQ_TOOLCHAINS:-$PWD/.venv/toolchains}

case $step in
    build)
        rm -f .venv/built .venv/passed
        [ "$target" != cuda ] || set -- -o arch=native "$@"
        wheel=$(patchq build --no-isolation --target "$target" "$@")
        python -m pip install --quiet --no-index --no-deps --force-reinstall "$wheel"
        touch .venv/built
        ;;
    test)
        require_device
        PYTHONPATH=scripts/lib pytest -p resume_tests --passed=.venv/passed \
            --numprocesses=auto --maxprocesses=8 --max-worker-restart=100 -rfEs "$@" tests/patches
        ;;
    parity)
        require_device
        PYTHONPATH=tests python -c 'from support import tiny_models; tiny_models.write_llama(".venv/tiny.gguf")'
        for type in Q8_0 Q4_0; do
            python scripts/lib/quantize.py .venv/tiny.gguf ".venv/tiny-$type.gguf" $type
            python -m patchq_engine parity ".venv/tiny-$type.gguf" --tokens=60
        done
        ;;
esac
