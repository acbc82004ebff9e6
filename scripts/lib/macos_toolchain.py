"""A toolchain for macOS on Arm that runs on Linux: clang, Apple's linker and binary tools, and a stand-in for the SDK.

Apple's SDK may be used only on a Mac. The stand-in has the C library's headers and symbols as Zig ships them, LLVM's
libc++, and empty frameworks.
"""

import json
import os
import subprocess
from pathlib import Path

from patchq.build.toolchain.kits import Kit
from patchq.build.toolchain.probe import toolchain_folder
from patchq.build.toolchain.setup import install_kit
from patchq.files import content_of
from patchq.reporter import Reporter

TOOLS = Kit("macos-tools", conda=["clang-21", "cctools_impl_osx-arm64=1030.6.3", "libcxx-devel=21", "python=3.11"])
ZIG = Kit("macos-zig", pip=["ziglang==0.16.0"], pip_layout="--target")
FRAMEWORKS = ["Foundation", "Metal", "MetalKit"]
APPLES_PROGRAMS = ["ar", "codesign_allocate", "install_name_tool", "ld", "lipo", "nm", "otool", "ranlib", "strip"]

CMAKE = """\
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 22.4.0)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_OSX_SYSROOT "{folder}/sdk")
set(CMAKE_C_COMPILER "{tools}/bin/clang-21")
set(CMAKE_CXX_COMPILER "{tools}/bin/clang++-21")
foreach (language IN ITEMS C CXX ASM)
    set(CMAKE_${{language}}_COMPILER_TARGET arm64-apple-darwin)
    set(CMAKE_${{language}}_FLAGS_RELEASE "-O0 -DNDEBUG" CACHE STRING "Nothing is run, so nothing is optimized")
endforeach()
foreach (kind IN ITEMS EXE SHARED MODULE)
    set(CMAKE_${{kind}}_LINKER_FLAGS_INIT "\\"--ld-path={folder}/bin/ld\\" -mlinker-version=956")
endforeach()
foreach (program IN ITEMS ar ranlib strip install_name_tool)
    string(TOUPPER ${{program}} name)
    set(CMAKE_${{name}} "{folder}/bin/${{program}}" CACHE FILEPATH "")
endforeach()
set(PATCHQ_PYTHON_INCLUDE "{tools}/include/python3.11" CACHE PATH "")
"""


def make_toolchain(folder: Path) -> dict[str, str]:
    """Fill the folder, and return the variables with which CMake and delocate use it."""
    tools = _installed(TOOLS)
    _make_sdk(folder / "sdk", tools, _installed(ZIG) / "ziglang/lib/libc")
    programs = folder / "bin"
    programs.mkdir()
    for name in APPLES_PROGRAMS:
        (programs / name).symlink_to(tools / f"bin/arm64-apple-darwin20.0.0-{name}")
    (programs / "codesign").symlink_to(tools / "bin/sigtool-codesign")
    (programs / "xcrun").write_text("#!/bin/sh\necho 13.3\n")  # patchq asks it for the SDK's version
    (programs / "xcrun").chmod(0o755)
    (folder / "toolchain.cmake").write_text(CMAKE.format(folder=folder, tools=tools))
    return {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "CMAKE_TOOLCHAIN_FILE": str(folder / "toolchain.cmake"),
    }


def _installed(kit: Kit) -> Path:
    folder = toolchain_folder() / kit.folder
    record = content_of(folder.with_name(f"{kit.folder}.patchq")) or b""
    if record.decode().split() != kit.conda + kit.pip:
        print(f"Installing into {folder}")
        install_kit(kit, folder.parent, Reporter())
    return folder


def _make_sdk(sdk: Path, tools: Path, zig: Path) -> None:
    libraries = sdk / "usr/lib"
    libraries.mkdir(parents=True)
    (sdk / "usr/include").symlink_to(zig / "include/any-darwin-any")
    system = (zig / "darwin/libSystem.tbd").read_text().replace("arm64e-", "arm64-")
    for name in ("System", "m", "dl", "pthread"):  # as in Apple's SDK, these are one library
        (libraries / f"lib{name}.tbd").write_text(system)

    # libc++ names its symbols alike on both systems, but for the underscore.
    builds = [tools / "lib/libc++.so.1", tools / "lib/libc++abi.so.1"]
    listed = subprocess.check_output([tools / "bin/llvm-nm", "--dynamic", "--defined-only", "-j", *builds], text=True)
    symbols = sorted({f"_{word}" for word in listed.split() if word.startswith("_")})
    (libraries / "libc++.tbd").write_text(_text_stub("/usr/lib/libc++.1.dylib", symbols))

    for name in FRAMEWORKS:
        framework = f"System/Library/Frameworks/{name}.framework"
        (sdk / framework).mkdir(parents=True)
        (sdk / framework / f"{name}.tbd").write_text(_text_stub(f"/{framework}/Versions/A/{name}", []))


def _text_stub(install_name: str, symbols: list[str]) -> str:
    """Return what the linker takes in place of a system library."""
    targets = "targets: [ arm64-macos ]"
    lines = ["--- !tapi-tbd", "tbd-version: 4", targets, f"install-name: {install_name}"]
    if symbols:
        lines += ["exports:", f"  - {targets}", f"    symbols: {json.dumps(symbols)}"]
    return "\n".join([*lines, "...\n"])
