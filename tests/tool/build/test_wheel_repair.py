"""A wheel that links to libraries of the build machine, with the real compiler, auditwheel and patchelf."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.queue import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(demo C)
foreach (name IN LISTS NEEDS)
    add_library(uses-${name} SHARED uses.c)
    target_link_libraries(uses-${name} "${SDK}/lib${name}.so")
    set_target_properties(uses-${name} PROPERTIES INSTALL_RPATH "${SDK};$ORIGIN")
    install(TARGETS uses-${name} DESTINATION demo)
endforeach()
"""
PYPROJECT = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1"
dependencies = ["own"]
"""
TOML = """
[build]
project = "py"
repair = true
[targets.gpu]
defines = { NEEDS = "vendor;helper" }
external = ["libvendor.so"]
contains = ["*/libuses-vendor.so"]
[targets.gpu.tools.sdk]
file = ["../sdk/version"]
match = '(\\d+)\\.(\\d+)'
defines = { SDK = "{sdk.dir}" }
dependencies = ["vendor-runtime=={sdk.version}.*"]
"""


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/RECORD")}


def test_the_tag_follows_what_the_libraries_need(queue):
    def build(source):
        write(queue.worktree, {"src/a.c": source})
        return Path(queue.json("build")["wheel"])

    cmake = 'project(demo C)\nadd_library(a SHARED "$ENV{PATCHQ_SOURCE}/src/a.c")\ninstall(TARGETS a DESTINATION demo)'
    write(queue.root / "py", {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.20)\n{cmake}"})
    write(queue.root / "py", {"pyproject.toml": PYPROJECT})
    queue.configure('[build]\nproject = "py"\nrepair = true')
    queue.run("apply")
    wheel = build("int f(void) { return 2; }")
    first = members(wheel)
    newer = build("int gettid(void); int f(void) { return gettid(); }")  # from glibc 2.30 on
    assert "manylinux_2_31" in newer.name and "manylinux_2_31" not in wheel.name
    assert build("int f(void) { return 2; }") == wheel and members(wheel) == first


def test_the_wheel_stands_alone(queue, tmp_path):
    sdk = tmp_path / "sdk"
    write(sdk, {"version": "4.2.1", "f.c": "int f(void) { return 7; }"})
    for name in ("libvendor.so", "libhelper.so"):
        subprocess.run(["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "f.c", "-o", name], cwd=sdk, check=True)
    uses = "int f(void); int g(void) { return f(); }"
    write(queue.root / "py", {"CMakeLists.txt": CMAKE, "pyproject.toml": PYPROJECT, "uses.c": uses})
    queue.configure(TOML)

    built = queue.json("build", "--target=gpu")
    wheel, out = Path(built["wheel"]), tmp_path / "out"
    assert "manylinux" in wheel.name
    zipfile.ZipFile(wheel).extractall(out)
    metadata = next(out.glob("*.dist-info/METADATA")).read_text()
    assert sorted(re.findall("Requires-Dist: (.*)", metadata)) == ["own", "vendor-runtime==4.2.*"]
    assert [path.name.partition("-")[0] for path in out.glob("demo.libs/*")] == ["libhelper"]
    for library in out.glob("demo/*.so"):
        dynamic = subprocess.check_output(["readelf", "-d", library], text=True)
        assert "$ORIGIN" in dynamic and "sdk" not in dynamic

    planned = queue.json("build", "--target=gpu", "--dry-run")["commands"]
    ran = [line[2:] for line in Path(built["log"]).read_text().splitlines() if line.startswith("$ ")]
    label = re.search(r"\+gpu\.(\w+)", wheel.name)[1]
    for command in planned:
        assert any(line.startswith(command.replace(".ID", f".{label}").removesuffix("'/*")) for line in ran), command

    queue.add("0001-other", {"other": "x"})
    built = queue.json("build", "--target=gpu")
    wheel = Path(built["wheel"])
    assert any(name.startswith("demo.libs/libhelper") for name in members(wheel)), "a rebuild copies it in again"

    result = queue.run("build", "--target=gpu", "-D", "NEEDS=helper", code=1)
    assert "gave no */libuses-vendor.so" in result.stderr and list(wheel.parent.glob("*.whl")) == [wheel]

    shutil.rmtree(sdk)
    load = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).g())"
    assert subprocess.check_output([sys.executable, "-c", load, out / "demo/libuses-helper.so"]) == b"7\n"
