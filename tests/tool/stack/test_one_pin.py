"""The pin's name, and the other places that hold it."""

import tomllib

import pytest

from patchq.config.pin import Upstream
from patchq.stack.adopt.find_places import PinFinder
from patchq.stack.writeback.other_pins import with_pin
from support.queue import commit, git, git_line, numbers, write

CMAKE = "FetchContent_Declare(other GIT_TAG v9)\r\nFetchContent_Declare(engine\r\n  GIT_TAG {})\r\n# caf\xe9\r\n"
PLACES = r"""
[[upstream.also_in]]
file = "CMakeLists.txt"
match = 'engine\s+GIT_TAG (\w+)'
[[upstream.also_in]]
file = "VERSION"
[[upstream.also_in]]
file = "Makefile"
match = '^HEAD=(.*)'
"""


def upstream_table(queue):
    return tomllib.loads((queue.root / "patchq.toml").read_text())["upstream"]


def places(commit, name):
    return {
        "CMakeLists.txt": CMAKE.format(name).encode("latin-1"),
        "VERSION": f"\ufeff{commit}\n".encode(),
        "Makefile": f"HEAD={commit[:9]}\nall:\n".encode(),
    }


def on_disk(queue):
    return {name: (queue.root / name).read_bytes() for name in places("", "")}


@pytest.fixture
def pinned(queue):
    git(queue.upstream, "tag", "b1")
    queue.configure(upstream=f'git = "../upstream"\ncommit = "{queue.commit}"\nrev = "b1"\n{PLACES}')
    write(queue.root, places(queue.commit, "b1"))
    queue.add("0001-five", {"numbers.txt": numbers(_5="five")}, "Five\n\nWhy.\n\nTest: none (x)")
    queue.run("apply")
    queue.newer = queue.advance_upstream({"src/a.c": "long a;\n"})
    git(queue.upstream, "tag", "b2")
    return queue


def mismatches(queue, code):
    return [finding for finding in queue.json("check", code=code)["findings"] if finding["rule"] == "other-pin"]


def test_rebase_and_undo_move_each_place_in_its_own_form(pinned):
    assert mismatches(pinned, 0) == []
    pinned.run("rebase", "b2")
    assert on_disk(pinned) == places(pinned.newer, "b2") and upstream_table(pinned)["rev"] == "b2"
    assert mismatches(pinned, 0) == []
    pinned.run("undo")
    assert on_disk(pinned) == places(pinned.commit, "b1") and upstream_table(pinned)["rev"] == "b1"


def test_a_rebase_to_a_bare_commit_leaves_no_stale_name(pinned):
    pinned.run("rebase", pinned.newer[:10])
    assert on_disk(pinned) == places(pinned.newer, pinned.newer) and "rev" not in upstream_table(pinned)


def test_a_branch_is_written_as_its_commit(pinned):
    git(pinned.upstream, "branch", "next")
    pinned.run("rebase", "next")
    assert on_disk(pinned) == places(pinned.newer, pinned.newer) and mismatches(pinned, 0) == []


def test_a_pattern_that_also_finds_another_dependency_stops_the_rebase(pinned):
    write(pinned.root, {"Makefile": on_disk(pinned)["Makefile"] + b"HEAD=v7\n"})
    assert "Makefile:3" in pinned.run("rebase", "b2", code=2).stderr


# In each text, {tag} and {commit} are places of the pin, and a plain v1.2 is another project's.
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("build.sh", 'ENGINE="{commit}" # {tag}\nZLIB=v1.2\n'),
        ("build.sh", "LLAMA_TAG={tag}\nVERSION=v1.2\n"),
        (
            "build.sh",
            "git clone -b {tag} https://x.org/llama.cpp\ngit clone --branch v1.2 https://x.org/llama.cpp-ui\n",
        ),
        ("Makefile", "URL=https://x.org/llama.cpp.git\nFETCH_HEAD={tag}\nZLIB=v1.2\n\nVERSION=v1.2\n"),
        ("a.cmake", "f(a https://x.org/llama.cpp\r\n GIT_TAG {tag})\r\nf(llama_ui https://x.org/ui GIT_TAG v1.2)\r\n"),
        ("a.yml", "- url: https://x.org/zlib\n  tag: v1.2\n- url: git@x.org:llama.cpp.git\n  tag: {tag}\n"),
        ("LLAMA_CPP_VERSION", "{tag}\n"),
        ("VERSION", "v1.2\n"),
        ("VERSION", "{commit}\n"),
    ],
)
def test_init_takes_only_places_that_name_this_upstream(file, text):
    old = Upstream("llama.cpp", "a1" * 20, rev="v1.2")
    new = Upstream("llama.cpp", "b2" * 20, rev="v1.3")
    data = text.format(tag=old.rev, commit=old.commit).encode()
    for place in PinFinder("llama.cpp", old.commit, old.rev).places_in(file, data.decode()):
        data = with_pin(data, place, old, new)
    assert data.decode() == text.format(tag=new.rev, commit=new.commit)


def test_the_places_wait_for_a_conflict(pinned):
    newest = pinned.advance_upstream({"numbers.txt": numbers(_5="theirs")})
    git(pinned.upstream, "tag", "b3")
    pinned.run("rebase", "b3", code=1)
    assert on_disk(pinned) == places(pinned.commit, "b1")
    write(pinned.worktree, {"numbers.txt": numbers(_5="both")})
    pinned.run("rebase", "--continue")
    assert on_disk(pinned) == places(newest, "b3")


@pytest.mark.parametrize("name", ["CMakeLists.txt", "VERSION", "Makefile"])
@pytest.mark.parametrize("fault", ["moved", "emptied", "removed"])
def test_check_fails_for_a_place_that_does_not_hold_the_pin(pinned, name, fault):
    write(pinned.root, {name: {"moved": places(pinned.newer, "b2")[name], "emptied": b"", "removed": None}[fault]})
    (finding,) = mismatches(pinned, 1)
    assert name in finding["message"]


def test_a_place_that_cannot_take_the_pin_stops_the_rebase_before_it_writes(pinned):
    git(pinned.upstream, "tag", "v2.0")  # of which `\w+` would read only a part
    before = pinned.state(), on_disk(pinned)
    assert "CMakeLists.txt" in pinned.run("rebase", "v2.0", code=2).stderr
    assert (pinned.state(), on_disk(pinned)) == before


def test_undo_does_not_overwrite_a_later_edit_to_a_place(pinned):
    pinned.run("rebase", "b2")
    write(pinned.root, {"Makefile": on_disk(pinned)["Makefile"] + b"\tmine\n"})
    pinned.run("undo", code=4)
    assert on_disk(pinned)["Makefile"].endswith(b"mine\n")


def add_submodule(queue):
    git(queue.root, "init", "--quiet")
    git(queue.root, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", queue.upstream, "lib/engine")


def submodule_commits(queue):
    recorded = git_line(queue.root, "ls-files", "--stage", "lib/engine").split()[1]
    return recorded, git_line(queue.root / "lib/engine", "rev-parse", "HEAD")


def test_a_submodule_moves_with_the_pin(queue):
    add_submodule(queue)
    table = '[[upstream.also_in]]\nsubmodule = "lib/engine"'
    queue.configure(upstream=f'git = "../upstream"\ncommit = "{queue.commit}"\n{table}')
    queue.run("apply")
    newer = queue.advance_upstream({"src/a.c": "long a;\n"})
    queue.run("rebase", newer)
    assert submodule_commits(queue) == (newer, newer) and mismatches(queue, 0) == []
    queue.run("undo")
    assert submodule_commits(queue) == (queue.commit, queue.commit)
    write(queue.root, {"lib/engine/src/b.c": "edited\n"})
    assert "--into lib/engine` before you commit" in queue.run("rebase", newer).stderr
    queue.run("undo")
    git(queue.root / "lib/engine", "checkout", "--quiet", "--force", newer)
    assert len(mismatches(queue, 1)) == 1
    commit(queue.root / "lib/engine", {"mine.c": "x\n"})
    git(queue.root, "add", "lib/engine")
    assert "upstream does not have" in queue.run("rebase", newer, code=4).stderr


def test_init_records_the_name_and_finds_the_places_and_the_patches(queue):
    git(queue.upstream, "tag", "b1")
    (queue.root / "patchq.toml").unlink()
    queue.patches.rmdir()
    queue.patches = queue.root / "native" / "fixes"
    queue.patches.mkdir(parents=True)
    queue.add("0001-five", {"numbers.txt": numbers(_5="five")}, "Five\n\nWhy.\n\nTest: none (x)")
    cmake = CMAKE.replace("(engine", "(upstream")
    texts = places(queue.commit, "b1") | {"CMakeLists.txt": cmake.format("b1").encode()}
    write(queue.root, texts | {"README.md": "We use b1.\n"})
    add_submodule(queue)

    offered = queue.run("init", "--git", "../upstream", "--rev", "b1").stdout
    assert "[[upstream.also_in]]" in offered and "also_in" not in upstream_table(queue)
    (queue.root / "patchq.toml").unlink()
    started = queue.json("init", "--git", "../upstream", "--rev", "b1", "--also-in")
    assert started["patches"] == ["0001-five.patch"] and not (queue.root / "patches").exists()
    assert {place.get("file") or place["submodule"] for place in started["also_in"]} == {*texts, "lib/engine"}

    newer = queue.advance_upstream({"src/a.c": "long a;\n"})
    git(queue.upstream, "tag", "b2")
    queue.run("rebase", "b2")
    assert on_disk(queue) == places(newer, "b2") | {"CMakeLists.txt": cmake.format("b2").encode()}
    assert submodule_commits(queue) == (newer, newer)


def test_builds_get_the_real_commit_and_its_name(pinned):
    write(pinned.root, {"build.sh": 'echo "$PATCHQ_COMMIT $PATCHQ_REV $*" > stamp\n'})
    with (pinned.root / "patchq.toml").open("a") as file:
        file.write('[build]\ncommand = "sh build.sh HEAD^{commit} {pin.rev} {defines}"\n')
        file.write('[targets.cpu]\ndefines = { STAMP = "{pin.commit}-{pin.number}" }\n')
    pinned.run("build")
    words = (pinned.root / "stamp").read_text().split()
    assert words[:4] == [pinned.commit, "b1", "HEAD^{commit}", "b1"] and f"-DSTAMP={pinned.commit}-1" in words
    assert pinned.json("source")["rev"] == "b1"


def test_an_upstream_with_sha256_ids_is_refused_by_name(queue):
    other = queue.root.parent / "sha256"
    git(queue.root, "init", "--quiet", "--object-format=sha256", other)
    commit(other, {"a": "a\n"})
    (queue.root / "patchq.toml").unlink()
    assert "SHA-256" in queue.run("init", "--git", "../sha256", code=3).stderr
