"""Merges and rebases of the project that leave patch files or the pin in conflict."""

import random
import tomllib

import pytest

from support.gate import Gated
from support.queue import NUMBERS, commit, functions, git, git_line, numbers, write


class Team(Gated):
    """A project in git, whose branches all begin at `base`."""

    def __init__(self, folder):
        super().__init__(folder)
        self.add("0001-twenty", {"numbers.txt": numbers(_20="twenty")}, "Twenty")
        self.add("0002-b", {"src/b.c": "long b;\n"}, "B")

    def begin(self):
        self.commit_project()
        git(self.root, "tag", "base")

    def branch(self, name):
        git(self.root, "checkout", "--quiet", "-b", name, "base")
        self.run("apply")

    def edit(self, number, files):
        self.run("edit", str(number))
        write(self.worktree, files)
        self.run("export")

    def finish(self):
        git(self.root, "add", "--all")
        git(self.root, "commit", "--quiet", "--message=Work")

    def edit_both(self, theirs, ours):
        for name, text in (("theirs", theirs), ("ours", ours)):
            self.branch(name)
            self.edit(1, {"numbers.txt": text})
            self.finish()

    def stop_at(self, *command):
        git(self.root, *command, check=False)
        assert git(self.root, "ls-files", "--unmerged")

    def assert_resolved(self):
        """Nothing is left to stage, and the files alone give the work tree."""
        assert git(self.root, "ls-files", "--unmerged", "--modified", "--others", "--exclude-standard") == b""
        assert not any(b"<<<<<<<" in data for data in self.series().values())
        self.assert_series_gives_worktree()


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path)
    team.begin()
    return team


def pop_a_stash(team):
    git(team.root, "checkout", "--quiet", "--detach", "base")
    git(team.root, "restore", "--source=theirs", "patches")
    git(team.root, "stash", "--quiet")
    git(team.root, "checkout", "--quiet", "ours")
    team.stop_at("stash", "pop")


def apply_a_diff(team):
    """No commit has their side any more, and a rebase of long ago has left its head."""
    diff = git(team.root, "diff", "base", "theirs")
    git(team.root, "branch", "--quiet", "-D", "theirs")
    (team.root / ".git/REBASE_HEAD").write_bytes(git(team.root, "rev-parse", "ours"))
    git(team.root, "apply", "--3way", stdin=diff, check=False)


@pytest.mark.parametrize("way", ["merge", "rebase", "merge --squash", "cherry-pick -n", pop_a_stash, apply_a_diff])
def test_two_edits_of_one_patch_are_merged_in_the_source(team, way):
    team.edit_both(numbers(_20="twenty", _5="five\nmore"), numbers(_20="twenty", _35="thirty-five"))
    way(team) if callable(way) else team.stop_at(*way.split(), "theirs")
    team.run("resolve")
    assert team.read("numbers.txt") == numbers(_5="five\nmore", _20="twenty", _35="thirty-five")
    assert list(team.series()) == ["0001-twenty.patch", "0002-b.patch"]
    team.assert_resolved()
    if way in ("merge", "rebase"):
        git(team.root, "-c", "core.editor=true", way, "--continue")


def change_text(path, *pairs):
    data = path.read_bytes()
    for old, new in pairs:
        assert old in data
        data = data.replace(old, new, 1)
    path.write_bytes(data)


def test_all_that_is_not_source_is_merged_too(tmp_path):
    team = Team(tmp_path)
    team.add("0003-a", {"src/a.c": "long a;\n"}, "A")
    write(team.patches, {"series": "0001-twenty.patch\r\n0002-b.patch\r\n0003-a.patch\r\n"})
    first, second = team.patches / "0001-twenty.patch", team.patches / "0002-b.patch"
    team.begin()
    team.branch("theirs")
    team.edit(1, {"numbers.txt": numbers(_20="twenty", _5="five")})
    change_text(first, (b"test@example.com", b"real@example.com"), (b"\n---\n", b"\nTest: theirs\n---\nTheir note\n"))
    change_text(first, (b"Subject:", b"Cc: list@example.com\nSubject:"))
    change_text(team.patches / "series", (b"0002", b"# 0002"))
    team.finish()
    team.branch("ours")
    team.edit(1, {"numbers.txt": numbers(_20="twenty", _35="thirty-five")})
    change_text(first, (b"\n---\n", b"\nTest: ours\n---\nOur note\n"))
    team.edit(2, {"src/b.c": "longer b;\n"})
    team.finish()
    team.edit(3, {"src/a.c": "not committed\n"})
    disabled = second.read_bytes()
    team.stop_at("merge", "theirs")

    assert "0003-a.patch" in team.run("resolve").stderr
    wanted = b"real@example.com", b"Cc: list@", b"Test: ours\nTest: theirs\n", b"Our note\nTheir note\n", b"+five"
    assert [text for text in wanted if text not in first.read_bytes()] == []
    assert team.series()["series"] == b"0001-twenty.patch\r\n# 0002-b.patch\r\n0003-a.patch\r\n"
    assert (second.read_bytes(), team.read("src/b.c")) == (disabled, b"int b;\n")
    assert team.read("src/a.c") == b"not committed\n"
    assert git_line(team.root, "diff", "--name-only") == "patches/0003-a.patch"


def test_a_renamed_patch_gets_the_other_sides_edit_and_a_resolution_by_hand_counts(team):
    team.branch("theirs")
    team.edit(1, {"numbers.txt": numbers(_20="twenty", _5="five")})
    team.edit(2, {"src/b.c": "their b\n"})
    git(team.root, "mv", "patches/0001-twenty.patch", "patches/0001-numbers.patch")
    team.finish()
    team.branch("ours")
    team.edit(1, {"numbers.txt": numbers(_20="twenty", _35="thirty-five")})
    team.edit(2, {"src/b.c": "our b\n"})
    by_hand = team.series()["0002-b.patch"].replace(b"+our b", b"+by hand")
    team.finish()
    team.stop_at("merge", "theirs")
    write(team.patches, {"0002-b.patch": by_hand})
    team.run("resolve")
    assert list(team.series()) == ["0001-numbers.patch", "0002-b.patch"] and team.series()["0002-b.patch"] == by_hand
    assert team.read("numbers.txt") == numbers(_5="five", _20="twenty", _35="thirty-five")
    team.assert_resolved()


def test_a_look_alike_in_the_other_sides_pin_stops_it(tmp_path):
    team = Team(tmp_path)
    team.commit = team.advance_upstream(functions(rx="", tx=""))
    team.configure()
    team.begin()
    team.branch("theirs")
    team.run("rebase", team.advance_upstream(functions(tx="wake;\n", rx="") | {"numbers.txt": b"top\n" + NUMBERS}))
    team.finish()
    team.branch("ours")
    team.edit(1, {"numbers.txt": numbers(_20="TWENTY")})
    commit(team.worktree, functions(rx="wake;\n", tx=""), "Wake")
    team.run("export")
    team.finish()
    team.stop_at("merge", "theirs")
    assert "perhaps in the tree already" in team.run("resolve", code=1).stderr
    team.run("rebase", "--continue")
    assert team.read("q.c").count(b"wake") == 2
    team.assert_resolved()


@pytest.mark.parametrize("seed", range(3))
def test_the_outcome_is_that_of_git_merge_file(team, tmp_path, seed):
    seeded = random.Random(seed)
    sides = {"base": numbers(_20="twenty")}
    for name in ("theirs", "ours"):
        lines = {f"_{n}": f"{name} {n}" + "\nmore" * seeded.randint(0, 2) for n in seeded.sample(range(10, 30), 2)}
        sides[name] = numbers(**{"_20": "twenty"} | lines)
    write(tmp_path / "sides", sides)
    expected = git(tmp_path / "sides", "merge-file", "--stdout", "ours", "base", "theirs", check=False)
    team.edit_both(sides["theirs"], sides["ours"])
    team.stop_at("merge", "theirs")
    if b"<<<<<<<" in expected:
        team.run("resolve", code=1)
        assert b"<<<<<<<" in team.read("numbers.txt")
    else:
        team.run("resolve")
        assert team.read("numbers.txt") == expected


@pytest.fixture
def clash(team):
    team.edit_both(numbers(_20="their twenty"), numbers(_20="our twenty"))
    team.stop_at("merge", "theirs")
    team.before = team.series()
    assert "0001-twenty.patch" in team.run("resolve", code=1).stderr
    return team


def test_a_true_conflict_is_shown_in_the_source(clash):
    assert all(part in clash.read("numbers.txt") for part in (b"<<<<<<<", b"our twenty", b"their twenty"))
    assert not any(b"<<<<<<<" in data for data in clash.series().values())
    assert git(clash.root, "ls-files", "--unmerged"), "git must not commit the merge yet"
    write(clash.worktree, {"numbers.txt": numbers(_20="both")})
    clash.run("rebase", "--continue")
    assert b"-line 20\n+both\n" in clash.series()["0001-twenty.patch"]
    clash.assert_resolved()
    clash.run("undo")
    assert clash.series() == clash.before and git(clash.root, "ls-files", "--unmerged")


def test_giving_up_puts_gits_markers_back(clash):
    clash.run("rebase", "--abort")
    assert clash.series() == clash.before


def test_a_bump_on_one_side_and_an_edit_on_the_other(team):
    team.branch("theirs")
    team.run("rebase", newer := team.advance_upstream({"numbers.txt": b"top\n" + numbers(_18="upstream")}))
    team.finish()
    team.branch("ours")
    team.edit(1, {"numbers.txt": numbers(_20="TWENTY\nmore")})
    team.finish()
    team.stop_at("merge", "theirs")
    assert team.json("resolve")["pin"]["commit"] == newer
    assert team.read("numbers.txt") == b"top\n" + numbers(_18="upstream", _20="TWENTY\nmore")
    team.assert_resolved()


@pytest.mark.parametrize("side", ["ours", "theirs"])
def test_two_bumps_need_a_choice_which_every_place_follows(tmp_path, side):
    team, pins = Team(tmp_path), {}
    team.configure(upstream=f'git = "../upstream"\ncommit = "{team.commit}"\n[[upstream.also_in]]\nfile = "PIN"')
    write(team.root, {"PIN": f"{team.commit}\n"})
    team.begin()
    for count, name in enumerate(("theirs", "ours"), 1):
        team.branch(name)
        pins[name] = team.advance_upstream({"numbers.txt": b"top\n" * count + NUMBERS})
        team.run("rebase", pins[name])
        team.finish()
    team.stop_at("merge", "theirs")
    assert "patchq resolve" in team.run("apply", code=2).stderr
    assert "--pin" in team.run("resolve", code=1).stderr
    team.run("resolve", "--pin", side)
    assert tomllib.loads((team.root / "patchq.toml").read_text())["upstream"]["commit"] == pins[side]
    assert (team.root / "PIN").read_text() == f"{pins[side]}\n"
    assert team.json("apply")["offsets"] == []
    team.assert_resolved()


@pytest.mark.parametrize(("newer", "has_series_file"), [("theirs", False), ("ours", True)])
def test_the_older_pin_gets_back_what_the_newer_one_had_taken(tmp_path, newer, has_series_file):
    """The newer pin has all of one patch and half of another. Its side has also dropped a third on purpose."""
    team = Team(tmp_path)
    team.add("0003-halves", {"src/a.c": "long a;\n", "numbers.txt": numbers(_20="twenty", _30="thirty")}, "Halves")
    team.add("0004-unwanted", {"numbers.txt": numbers(_20="twenty", _30="thirty", _5="five")}, "Unwanted")
    pin = f'git = "../upstream"\ncommit = "{team.commit}"\nrev = "v1"\n[[upstream.also_in]]\nfile = "PIN"'
    team.configure('[patches.twenty]\nstatus = "Pending"', upstream=pin)
    write(team.root, {"PIN": "v1\n"})
    write(team.patches, {"series": "".join(f"{name}\n" for name in team.series())} if has_series_file else {})
    names = [name for name in team.series() if "unwanted" not in name]
    team.begin()
    older = "ours" if newer == "theirs" else "theirs"
    git(team.upstream, "tag", "v2", team.advance_upstream({"other.c": "x\n"}))
    pins = {older: "v2", newer: team.advance_upstream({"numbers.txt": numbers(_20="twenty"), "src/a.c": "long a;\n"})}
    for name in ("theirs", "ours"):
        team.branch(name)
        team.run("rebase", pins[name])
        if name == newer:
            team.run("drop", "unwanted")
        team.finish()
    team.stop_at("merge", "theirs")
    assert "0001-twenty.patch was dropped" in team.run("resolve", "--pin", older).stderr
    assert (team.read("numbers.txt"), team.read("src/a.c")) == (numbers(_20="twenty", _30="thirty"), b"long a;\n")
    assert list(team.series()) == names
    assert tomllib.loads((team.root / "patchq.toml").read_text())["patches"] == {"twenty": {"status": "Pending"}}
    assert (team.root / "PIN").read_text() == "v2\n"
    team.assert_resolved()


def test_a_patch_that_was_fitted_to_the_pin_that_loses_stops_it(team):
    older = team.advance_upstream({"other.c": "x\n"})
    team.branch("theirs")
    team.run("rebase", team.advance_upstream({"numbers.txt": numbers(_20="new call")}), code=1)
    write(team.worktree, {"numbers.txt": numbers(_20="new call, twenty")})
    team.run("rebase", "--continue")
    team.finish()
    team.branch("ours")
    team.run("rebase", older)
    team.finish()
    team.stop_at("merge", "theirs")
    team.run("resolve", "--pin", "ours", code=1)
    team.run("rebase", "--skip")
    assert team.read("numbers.txt") == numbers(_20="twenty")


@pytest.mark.parametrize("has_series_file", [False, True])
def test_both_sides_add_a_patch_of_one_name(tmp_path, has_series_file):
    team = Team(tmp_path)
    write(team.patches, {"series": "# ours\n0001-twenty.patch\n0002-b.patch\n"} if has_series_file else {})
    team.begin()
    for name, line in (("theirs", "_5"), ("ours", "_35")):
        team.branch(name)
        team.edit(1, {"numbers.txt": numbers(_20="twenty", **{line: name})})
        commit(team.worktree, {name: "x\n"}, f"Fix build\n\nTest: {name}")
        team.run("export")
        team.finish()
    team.stop_at("merge", "theirs")
    team.run("resolve")
    assert git_line(team.worktree, "log", "--reverse", "--format=%b", "upstream..").split()[1::2] == ["ours", "theirs"]
    assert [name for name in team.series() if "fix-build" in name] == ["0003-fix-build.patch", "0004-fix-build.patch"]
    team.assert_resolved()


def test_a_patch_that_one_side_drops_and_the_other_edits_stays_with_a_warning(team):
    team.branch("theirs")
    team.run("drop", "1")
    team.finish()
    team.branch("ours")
    team.edit(1, {"numbers.txt": numbers(_20="TWENTY")})
    team.finish()
    team.stop_at("merge", "theirs")
    assert "one side removes 0001-twenty.patch" in team.run("resolve").stderr
    assert team.read("numbers.txt") == numbers(_20="TWENTY")
    team.assert_resolved()


def test_work_in_the_work_tree_is_not_lost(team):
    team.edit_both(numbers(_20="twenty", _5="five"), numbers(_20="twenty", _35="thirty-five"))
    team.stop_at("merge", "theirs")
    write(team.worktree, {"src/a.c": "mine\n"})
    before = team.series()
    team.run("resolve", code=4)
    assert team.read("src/a.c") == b"mine\n" and team.series() == before


def test_with_no_merge_there_is_nothing_to_resolve(team):
    assert "no git merge" in team.run("resolve", code=2).stderr
