"""Wheels for other machines: their tag, their bytes and their bill of materials."""

import hashlib
import json
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from support.queue import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses auditwheel and GNU ld")

PYPROJECT = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1"
"""
CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(demo C)
add_library(a SHARED "$ENV{PATCHQ_SOURCE}/src/a.c")
target_link_libraries(a ${FUTURE})
install(TARGETS a DESTINATION demo)
"""
SETTINGS = '[build]\nproject = "py"\nrepair = true\n'


@pytest.fixture
def project(queue):
    write(queue.root / "py", {"CMakeLists.txt": CMAKE, "pyproject.toml": PYPROJECT, "demo/__init__.py": ""})
    queue.configure(SETTINGS)
    return queue


def test_a_wheel_that_no_tag_fits_is_kept_unless_a_tag_is_demanded(project, tmp_path):
    """It is linked to a stand-in for the maths library of a glibc that is still to come."""
    write(tmp_path, {"m.c": "int future(void) { return 1; }", "m.map": "GLIBC_2.99 { global: future; };"})
    link = ["-Wl,-soname,libm.so.6", "-Wl,--version-script=m.map"]
    subprocess.run(["cc", "-shared", "-fPIC", "m.c", *link, "-o", "libfuture.so"], cwd=tmp_path, check=True)
    project.add("1-a", {"src/a.c": "int future(void); int f(void) { return future(); }\n"})
    build = ["build", "-D", f"FUTURE={tmp_path}/libfuture.so"]

    refused = project.run(*build, code=3, env={"AUDITWHEEL_PLAT": f"manylinux_2_28_{platform.machine()}"}).stderr
    assert "cannot be repaired" in refused and "1-a" not in refused and "the patch" not in refused
    result = project.run(*build)
    assert result.stdout.endswith(f"-linux_{platform.machine()}.whl\n") and "for this machine" in result.stderr


def test_two_checkouts_give_the_same_bytes_and_a_valid_bill_of_materials(project, tmp_path):
    patch = project.add("1-a b", {"src/a.c": "int f(void) { return 1; }\n"}, "Fix\n\nUpstream-Status: Backport [x]")
    project.add("2-b", {"new": "x\n"})
    project.configure(SETTINGS + '[patches.b]\nstatus = "Pending"')
    other = shutil.copytree(project.root, tmp_path / "another and longer")
    (other / "py/demo/__init__.py").chmod(0o664)
    undated = Path(project.json("build")["wheel"])
    env = {"SOURCE_DATE_EPOCH": "1700000000"}
    first, second = (Path(project.json("build", cwd=root, env=env)["wheel"]) for root in (project.root, other))
    assert first.name == second.name != undated.name and first.read_bytes() == second.read_bytes()

    def pedigree(wheel):
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/sboms/patchq.cdx.json"))
            text = archive.read(name).decode()
        assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None and str(tmp_path) not in text
        return json.loads(text)["components"][0]["pedigree"]

    def hashed_name():
        return f"1-a%20b.patch#sha256={hashlib.sha256(patch.read_bytes()).hexdigest()}"

    found = pedigree(first)
    assert found["commits"] == [{"uid": project.commit}] and found["patches"][0]["diff"]["url"] == hashed_name()
    assert [(entry["type"], entry["resolves"][0]["description"]) for entry in found["patches"]] == [
        ("backport", "Upstream-Status: Backport [x]"),
        ("unofficial", "Upstream-Status: Pending"),
    ]
    patch.write_bytes(patch.read_bytes().replace(b"Backport [x]", b"Submitted [y]"))
    assert pedigree(project.json("build", env=env)["wheel"])["patches"][0]["diff"]["url"] == hashed_name()


@pytest.mark.parametrize("variables", [{"CFLAGS": "--no-such-flag"}, {"CMAKE_C_COMPILER_LAUNCHER": "false"}])
def test_a_compiler_that_cannot_work_is_not_blamed_on_a_patch(queue, variables):
    write(queue.root, {"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(demo C)"})
    queue.configure('[build]\ncommand = "cmake -S . -B {build}"\nrequires = ["cmake"]')
    assert "CMake's own test program" in queue.run("build", code=3, env=variables).stderr
