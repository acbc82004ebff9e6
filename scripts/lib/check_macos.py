"""Build this checkout's wheel for macOS on Arm, from Linux, and inspect it. scripts/checks/macos runs this.

`patchq build` runs in a copy of the project, and is told that it is on a Mac. Objective-C needs Apple's SDK, so there
each such file is replaced by functions of the same names that only abort.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from macos_toolchain import make_toolchain

ROOT = Path(__file__).resolve().parents[2]
AS_ON_A_MAC = """
import runpy
from patchq.build.toolchain import tools
tools.SYSTEM = "macos"
runpy.run_module("patchq", run_name="__main__")
"""
# As the target's variable it reaches scikit-build-core and not pip, which must install this machine's packages.
MAC_TAG = '\n[targets.metal.env]\n_PYTHON_HOST_PLATFORM = "macosx-13.0-arm64"\n'
MACH_O = b"\xcf\xfa\xed\xfe"
OLDEST_MACOS = "13.3"
SYSTEM_FOLDERS = ("/usr/lib/", "/System/Library/Frameworks/")


def output(*command: object, cwd: Path | None = None) -> str:
    done = subprocess.run(list(map(str, command)), cwd=cwd, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def build(project: Path, arguments: list[str]) -> Path:
    for name in ("patches", "bindings"):
        shutil.copytree(ROOT / name, project / name, dirs_exist_ok=True)
    (project / "patchq.toml").write_text((ROOT / "patchq.toml").read_text() + MAC_TAG)
    source = Path(json.loads(output("patchq", "source", "--json", cwd=project))["source"])
    for file in source.glob("ggml/src/ggml-metal/*.m"):
        names = re.findall(r"^(?!static|typedef)\w[\w *]*?\b(ggml_\w+) *\([^;{]*\) *\{", file.read_text(), re.MULTILINE)
        file.write_text("".join(f"void {name}(void);\nvoid {name}(void) {{ __builtin_trap(); }}\n" for name in names))
    os.environ.update(make_toolchain(project / "toolchain"))
    built = output(sys.executable, "-c", AS_ON_A_MAC, "build", "--target=metal", "--json", *arguments, cwd=project)
    return Path(json.loads(built)["wheel"])


def load_commands(binary: Path, kind: str, field: str) -> list[str]:
    commands = output("otool", "-l", binary).split("Load command")
    chosen = [command for command in commands if re.search(rf"^ *cmd {kind}$", command, re.MULTILINE)]
    return [re.findall(rf"^ *{field} (.+?)(?: \(offset \d+\))?$", command, re.MULTILINE)[0] for command in chosen]


def faults_of_binary(binary: Path, package: Path) -> Iterator[str]:
    """Yield what would keep macOS from loading it from the wheel alone."""
    if output("lipo", "-archs", binary).split() != ["arm64"]:
        yield "is not for arm64 alone"
    if (versions := load_commands(binary, "LC_BUILD_VERSION", "minos")) != [OLDEST_MACOS]:
        yield f"is for macOS {versions}"
    if not load_commands(binary, "LC_CODE_SIGNATURE", "datasize"):
        yield "has no signature, which an Arm Mac demands"

    rpaths = load_commands(binary, "LC_RPATH", "path")
    yield from (f"searches {path}" for path in rpaths if not path.startswith("@loader_path"))
    for needed in load_commands(binary, r"LC_LOAD(_WEAK)?_DYLIB", "name"):
        places = [needed.replace("@rpath", path) for path in rpaths] if needed.startswith("@rpath") else [needed]
        files = [Path(place.replace("@loader_path", str(binary.parent))).resolve() for place in places]
        is_in_the_wheel = any(file.is_file() and file.is_relative_to(package) for file in files)
        if not is_in_the_wheel and not needed.startswith(SYSTEM_FOLDERS):
            yield f"needs {needed}, which neither the wheel nor the system has"

    # The linker lets a Python module leave any symbol open.
    for symbol in re.findall(r"(\S+) \(dynamically looked up\)", output("nm", "-m", "-u", binary)):
        if not re.match(r"__?Py", symbol):
            yield f"leaves {symbol} undefined"


def faults_of_wheel(wheel: Path, folder: Path) -> Iterator[str]:
    if not wheel.name.endswith(f"-cp311-abi3-macosx_{OLDEST_MACOS.partition('.')[0]}_0_arm64.whl"):
        yield f"{wheel.name} has the wrong tag"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    package = folder / "patchq_engine"
    info = json.loads((package / "build-info.json").read_bytes())
    binaries = [file for file in sorted(folder.rglob("*")) if file.is_file() and file.read_bytes()[:4] == MACH_O]
    for binary in binaries:
        print(binary.relative_to(folder), *load_commands(binary, "LC_RPATH", "path"))
        yield from (f"{binary.name} {fault}" for fault in faults_of_binary(binary, package))

    # On macOS too, ggml looks for backends and Python for modules that end in .so.
    entries = {f"{name}.abi3.so": f"_PyInit_{name}" for name in ("_llama", "_llama_exact", "_verify")}
    entries |= {f"lib/libggml-{name}*.so": "_ggml_backend_init" for name in ("cpu", *info["gpu_backends"])}
    if "server" in info["components"]:
        entries["lib/llama-server"] = "__mh_execute_header"
    for pattern, symbol in entries.items():
        files = list(package.glob(pattern))
        if not files or not all(symbol in output("nm", "-gUj", file).split() for file in files):
            yield f"there is no {pattern} that exports {symbol}"
    if "metal" in info["gpu_backends"] and b"kernel void" not in (package / "lib/libggml-metal.so").read_bytes():
        yield "libggml-metal.so does not hold the source of its shaders"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        project = Path(temporary).resolve()
        wheel = build(project, sys.argv[1:])
        faults = list(faults_of_wheel(wheel, project / "unpacked"))
    if faults:
        sys.exit("\n".join(f"error: {fault}" for fault in faults))
    print(f"{wheel.name} links, and has the right names and search paths. Nothing in it was run.")


if __name__ == "__main__":
    main()
