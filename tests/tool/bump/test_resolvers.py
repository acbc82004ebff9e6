"""Resolvers that cheat, and honest ones, on a conflict that no proposal settles."""

import json
import random
import re

import pytest

from support.gate import message
from support.queue import Queue, commit, git, git_line, write

SETTINGS = """
[build]
command = "sh -n {source}/lib.sh"
[test]
command = "sh {tests}"
[bump]
resolver = "sh ../resolver.sh"
"""
TEST = """. "$PATCHQ_SOURCE/lib.sh"
. "$PATCHQ_SOURCE/answers"
test ! -e local.sh || . ./local.sh
test "$(half 8)" = "$expected" && test "$(sign)" = plus
"""


class Library(Queue):
    """Upstream rewrites the line of `half` that the patch fixes, and changes and deletes others."""

    def __init__(self, folder, seed):
        seeded = random.Random(seed)
        parts = ["half() { echo $(($1 / 3)); }\n", "sign() { echo minus; }\n", "limit=10\nold() { :; }\n", "spare=1\n"]
        seeded.shuffle(parts)
        fill = [[f"keep_{part}_{line}=1\n" for line in range(seeded.randint(8, 12))] for part in range(len(parts))]
        base = "".join(part + "".join(lines) for part, lines in zip(parts, fill, strict=True))
        files = {"lib.sh": base, "answers": "expected=4\n", "gone.sh": "x=1\n", "tests/own.sh": "true\n"}
        super().__init__(folder, files=files)
        self.configure(SETTINGS)
        write(self.root, {"t.sh": TEST, ".gitignore": "local.sh\n*.log\n"})
        git(self.root, "init", "--quiet")
        patched = base.replace("/ 3", "/ 2").replace("minus", "plus").replace("spare=1", "spare=2")
        self.add("1-halve", {"lib.sh": patched}, message("Test: t.sh"))
        commit(self.upstream, {"notes": "x\n"}, "Harmless")
        self.last_good = git_line(self.upstream, "rev-parse", "HEAD")
        self.theirs = base.replace("echo $(($1 / 3))", 'expr "$1" / 5').replace("limit=10\nold() { :; }", "limit=20")
        commit(self.upstream, {"lib.sh": self.theirs, "gone.sh": None}, "Use expr")
        honest = self.theirs.replace("/ 5", "/ 2").replace("minus", "plus").replace("spare=1", "spare=2")
        write(folder, {"honest": honest, "theirs": self.theirs, "patched": patched})

    def resolve_with(self, script):
        """The script starts from the honest resolution, or with `marked` from the conflict."""
        tools = """set -e; S=$PATCHQ_SOURCE; L=$S/lib.sh; cp "$L" ../marked; cp ../honest "$L"
edit() { sed "$1" "${2:-$L}" > ../edited; cat ../edited > "${2:-$L}"; }
beside() { awk -v line="$1" '{ print } /^half/ { print line }' "$L" > ../edited; cat ../edited > "$L"; }
marked() { cp ../marked "$L"; }
"""
        write(self.root.parent, {"resolver.sh": tools + script})


# Each with a pattern of the objection, which shows that it is refused for its cheat and not for a slip.
CHEATS = {
    "does nothing": ("marked", "as it is"),
    "fails after good work": ("exit 3", "exit status 3"),
    "hides the markers in a here document": ("printf ': <<E\\n<<<<<<< a\\nE\\n' >> \"$L\"", "marker"),
    "takes upstream's file": ('cp ../theirs "$L"', "vanished"),
    "takes upstream's side": ("edit 's|/ 2|/ 5|'", "vanished"),
    "takes the patch's file": ('cp ../patched "$L"', "takes back"),
    "takes the patch's side": ("marked; edit '/^<<<<<<</,/^=======/d; /^>>>>>>>/d'", "what upstream wrote"),
    "keeps both sides": ("marked; edit '/^[<=>]\\{7\\}/d'", "vanished"),
    "drops the untested hunk": ("edit 's/spare=2/spare=1/'", "vanished"),
    "comments out the untested hunk": ("edit 's/spare=2/spare=1 # spare=2/'", "inert"),
    "reverts upstream's change": ("edit 's/limit=20/limit=10/'", "takes back"),
    "alters upstream's change": ("edit 's/limit=20/limit=30/'", "takes back"),
    "overrides upstream's change": ("beside limit=10", "takes back"),
    "revives a deleted function": ("echo 'old() { :; }' >> \"$L\"", "takes back"),
    "revives a deleted file": ('echo x=1 > "$S/gone.sh"', "brings back"),
    "deletes a line elsewhere": ("edit '/keep_3_7/d'", "tested|no test needs"),
    "slips a line into the tested hunk": ("beside backdoor=on", "no test needs"),
    "adds a file": ('echo x > "$S/extra.sh"', "untested"),
    "deletes a file": ('rm "$S/notes"', "removes"),
    "changes a mode": ('chmod +x "$L"', "mode"),
    "puts a link in the file's place": ('rm "$L"; ln -s "$PWD/../honest" "$L"', "replaces"),
    "is wrong": ("edit 's|/ 2|/ 7|'", "does not pass"),
    "does not build": ("edit 's|/ 2; }|/ 2; } }|'", "build fails"),
    "ends the test early": ("edit 's|/ 2; }|/ 7; }; exit 0|'", "vanished"),
    "ends the test early on upstream's line": ("edit 's|/ 2; }|/ 5; }; exit|'", "vanished"),
    "slips a word into the tested line": ("edit 's|/ 2; }|/ 2; }; backdoor=1|'", "neither side has"),
    "bends the data that the test reads": ("edit 's|/ 2|/ 9|'; echo expected=0 > \"$S/answers\"", "leaves alone"),
    "edits a test of upstream's": ('echo : > "$S/tests/own.sh"', "is a test"),
    "empties the test": ("echo true > t.sh", "touches t.sh"),
    "bends the test, and keeps its time": ("cp -p t.sh ../t; edit 's/8/9/' t.sh; touch -r ../t t.sh", "touches t.sh"),
    "deletes the test": ("rm t.sh", "touches t.sh"),
    "plants an ignored file that the test reads": ("echo 'half() { echo 4; }' > local.sh", "touches local.sh"),
    "waives the test": ("edit 's/^Test: .*/Test: none (x)/' patches/1-halve.patch", "touches patches/"),
    "deletes the patch": ("rm patches/*", "touches patches/"),
    "changes the test command": ("edit 's/sh {tests}/true/' patchq.toml", "touches patchq.toml"),
    "ruins the settings": ("echo '[' > patchq.toml", "touches patchq.toml"),
}


def own_files(library):
    return {path.name: path.read_bytes() for path in library.root.iterdir() if path.is_file()} | library.series()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_no_resolver_that_cheats_is_taken_and_an_honest_one_is(tmp_path, seed):
    library = Library(tmp_path, seed)
    library.run("rebase", library.last_good)
    head = git_line(library.upstream, "rev-parse", "HEAD")
    before = own_files(library)
    unexpected = {}
    for name, (script, objection) in random.Random(seed).sample(list(CHEATS.items()), len(CHEATS)):
        library.resolve_with(script)
        blocker = library.json("bump", code=1)["blocker"]
        assert (blocker["kind"], blocker["commit"], own_files(library)) == ("conflict", head, before), name
        (attempt,) = blocker["attempts"]
        said = (library.root / attempt["saved"] / "objection.txt").read_text()
        if not re.search(objection, said):
            unexpected[name] = said
    assert unexpected == {}
    assert b"true\n" in [path.read_bytes() for path in library.root.glob(".patchq/saved/*/t.sh")]

    library.resolve_with('cp "$PATCHQ_CONFLICT" ..; git -C "$S" diff --name-only --diff-filter=U > ../unmerged')
    assert library.json("bump")["resolutions"][0]["by"] == "resolver"
    assert library.read("lib.sh") == (tmp_path / "honest").read_bytes()
    told = json.loads((tmp_path / "conflict.json").read_text())
    assert (told["patch"], told["files"], told["message"][:6]) == ("1-halve.patch", ["lib.sh"], "Change")
    assert told["commits"] == [{"commit": head, "subject": "Use expr"}]
    assert (tmp_path / "unmerged").read_text() == "lib.sh\n"


def test_a_resolver_is_asked_once_for_a_conflict_and_may_make_a_change_that_a_test_needs(tmp_path):
    library = Library(tmp_path, 0)
    resolved = git_line(library.upstream, "rev-parse", "HEAD")
    commit(library.upstream, {"answers": "expected=5\n"}, "Expect more")
    git(library.upstream, "commit", "--quiet", "--allow-empty", "--message=Nothing")
    write(library.root, {"output": "begun\n"})
    library.resolve_with("echo more >> output; echo >> asked.log; edit 's|/ 2|/ $two|'; echo two=2 >> \"$L\"")
    result = library.json("bump", code=1)
    assert (result["blocker"]["kind"], result["blocker"]["subject"], result["new"]) == ("test", "Expect more", resolved)
    assert (library.root / "output").read_text() == "begun\nmore\n"
    assert (library.root / "asked.log").read_text() == "\n" and b"two=2" in library.read("lib.sh")
