"""Nothing that another tree or an earlier test left behind reaches a run."""

import shutil

import pytest

from support.gate import TABLES, Gated, message, numbers
from support.queue import Link, write

SITE = '"$(python -c \'import sysconfig; print(sysconfig.get_path("purelib"))\')"'
PLACES = ['"$PATCHQ_BUILD"', '"$PATCHQ_BUILD/.."', '"$PATCHQ_SOURCE"', '"$TMPDIR"', SITE]


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path)


def test_what_a_test_writes_or_changes_is_gone_by_the_next_run(queue):
    write(queue.root, {"build.sh": 'echo built > "$PATCHQ_BUILD/product"'})
    making = "".join(f"mkdir {place}/scratch && chmod 500 {place}/scratch || exit 1\n" for place in PLACES)
    changing = 'grep -x built "$PATCHQ_BUILD/product" && echo used > "$PATCHQ_BUILD/product" && rm src/b.c || exit 1\n'
    queue.fix("1-comment", {"src/a.c": "int a; /* a comment */\n"}, making)
    queue.fix("2-fix", numbers(_5="five"), making + changing + "grep five numbers.txt")
    for _ in range(2):
        assert queue.verdicts("--no-cache", code=1) == {"comment": "vacuous", "fix": "proven"}


@pytest.mark.parametrize("place", [place for place in PLACES if "TMPDIR" not in place])
def test_what_a_build_made_goes_with_its_patch(queue, place):
    write(queue.root, {"build.sh": f'if grep five "$PATCHQ_SOURCE/numbers.txt"; then touch {place}/made; fi'})
    queue.fix("1-makes", numbers(_5="five"), f"test -e {place}/made")
    queue.fix("2-needs", {"b": "x\n"}, f"test -e {place}/made", "Kind: feature")
    assert queue.verdicts() == {"makes": "proven", "needs": "feature"}
    queue.run("drop", "makes")
    assert queue.verdicts(code=1) == {"needs": "failing"}


def test_a_package_goes_with_its_requirement(queue):
    queue.fix("1-a", {"a": "x\n"}, "python -c 'import iniconfig'", "Kind: feature")
    queue.configure(TABLES + 'requires = ["iniconfig"]')
    assert queue.verdicts() == {"a": "feature"}
    queue.configure(TABLES)
    assert queue.verdicts(code=1) == {"a": "failing"}


CMAKE_BUILD = """set -e
cmake -S "$PATCHQ_SOURCE" -B "$PATCHQ_BUILD" -DCMAKE_INSTALL_PREFIX="$PATCHQ_BUILD/prefix"
cmake --build "$PATCHQ_BUILD"
cmake --install "$PATCHQ_BUILD"
"""


def test_an_installed_file_is_the_trees_own_however_close_the_time_stamps(tmp_path):
    cmake = "cmake_minimum_required(VERSION 3.20)\nproject(x NONE)\ninstall(FILES value DESTINATION .)\n"
    queue = Gated(tmp_path, files={"CMakeLists.txt": cmake, "value": "1\n"})
    write(queue.root, {"build.sh": 'touch -t 202001010000 "$PATCHQ_SOURCE/value"\n' + CMAKE_BUILD})
    queue.fix("1-a", {"value": "2\n"}, 'grep 2 "$PATCHQ_BUILD/prefix/value"')
    assert queue.verdicts() == {"a": "proven"}


OPTIONAL_HEADERS = {
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.20)
project(x C)
include_directories(. ${CMAKE_BINARY_DIR})
file(READ other.c other)
if (NOT other MATCHES "tuned")
    file(WRITE ${CMAKE_BINARY_DIR}/generated.h "")
endif()
add_executable(t t.c other.c)
""",
    "other.c": "int other;\n",
    "stale.h": "\n",
    "t.c": """
int main(int count, char **words) {
#if __has_include("stale.h")
    if (words[1][0] == 's') return 1;
#endif
#if __has_include("generated.h")
    if (words[1][0] == 'g') return 1;
#endif
    return 0;
}
""",
}


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_a_compiler_cache_does_not_miss_a_header_that_appears(tmp_path):
    queue = Gated(tmp_path, files=OPTIONAL_HEADERS)
    write(queue.root, {"build.sh": CMAKE_BUILD})
    # Without this, ccache keeps out of direct mode for a file that was written in the second of the compile.
    env = {"CCACHE_DIR": str(tmp_path / "ccache"), "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime"}
    queue.fix("1-generated", {"other.c": "int other; /* tuned */\n"}, '"$PATCHQ_BUILD/t" generated')
    queue.fix("2-stale", {"stale.h": None}, '"$PATCHQ_BUILD/t" stale')
    assert queue.verdicts(env=env) == {"generated": "proven", "stale": "proven"}


def test_a_missing_compiler_cache_is_named_once(tmp_path):
    queue = Gated(tmp_path, files={"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(x NONE)\n"})
    write(queue.root, {"build.sh": 'cmake -S "$PATCHQ_SOURCE" -B "$PATCHQ_BUILD"'})
    write(tmp_path, {f"bin/{name}": Link(shutil.which(name)) for name in ("sh", "git", "cmake", "ninja")})
    queue.fix("1-a", {"a": "x\n"}, "test -e a")
    said = [queue.run("check", "--prove", "--no-cache", env={"PATH": str(tmp_path / "bin")}).stderr for _ in range(2)]
    assert [text.count("neither ccache nor sccache") for text in said] == [1, 0]


@pytest.mark.parametrize(
    ("tables", "script"),
    [
        ('[build]\ncommand = "cp vendor/engine/numbers.txt {build}"', ""),
        ('[build]\ncommand = "sh build.sh"', 'cp vendor/engine/numbers.txt "$PATCHQ_BUILD"'),
        ('[build]\ncommand = "sh build.sh"', 'cp "$(patchq source)/numbers.txt" "$PATCHQ_BUILD"'),
        ('[build]\nproject = "vendor/engine"', ""),
        ('[build]\ncommand = "cmake -S outer -B {build}"', ""),
    ],
    ids=["command", "script", "patchq source", "project", "CMake"],
)
def test_a_build_that_reads_the_work_tree_is_told_so(queue, tables, script):
    copy = "add_custom_target(copy ALL DEPENDS ${CMAKE_SOURCE_DIR}/../vendor/engine/numbers.txt)"
    outer = f"cmake_minimum_required(VERSION 3.20)\nproject(x NONE)\n{copy}\n"
    write(queue.root, {"build.sh": script, "outer/CMakeLists.txt": outer})
    queue.fix("1-a", numbers(_5="five"), "true", "Kind: feature")
    queue.run("apply")
    queue.configure(tables + '\n[test]\ncommand = "sh {tests}"')
    found = queue.prove(code=1)["a"]
    assert found["verdict"] == "broken" and "PATCHQ_SOURCE" in found["remedy"]


def test_a_test_that_reads_the_work_tree_is_told_so_with_or_without_one(queue):
    write(queue.root, {"five.sh": "grep five vendor/engine/numbers.txt"})
    queue.add("1-a", numbers(_5="five"), message("Test: five.sh"))
    assert queue.prove(code=1)["a"]["remedy"].startswith("five.sh names the work tree")
    queue.run("apply")
    assert queue.prove(code=1)["a"]["remedy"].startswith("five.sh names the work tree")


def test_a_build_folder_in_the_project_is_refused_and_other_leftovers_are_named(tmp_path):
    queue = Gated(tmp_path, files={"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(x NONE)\n"})
    write(queue.root, {"build.sh": 'cmake -S "$PATCHQ_SOURCE" -B out'})
    queue.fix("1-a", {"a": "x\n"}, "test -e a")
    queue.commit_project()
    write(queue.root, {".gitignore": "/vendor\n/out\n"})
    found = queue.prove(code=1)["a"]
    assert (found["verdict"], "PATCHQ_BUILD" in found["remedy"]) == ("broken", True)
    shutil.rmtree(queue.root / "out")
    write(queue.root, {"build.sh": "mkdir -p out && touch out/product"})
    assert "out/product changed while the tests ran" in queue.run("check", "--prove").stderr
