import re

import pytest

from patchq.config import find_project
from patchq.errors import UsageError

PIN = f'[upstream]\ngit = "x"\ncommit = "{"a" * 40}"\n'
ARCHIVE = f'[[upstream.archives]]\nsha256 = "{"a" * 64}"\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "`upstream` is missing"),
        ("[upstream", "Expected ']'"),
        (PIN + 'comit = ""', "unknown key `upstream.comit` Did you mean `commit`?"),
        (PIN + "[tagets.cpu]", "Did you mean `targets`?"),
        (PIN + "[targets.cpu]\ndefine = {}", "unknown key `targets.cpu.define` Did you mean `defines`?"),
        (PIN + '[targets."../x"]', "letters and digits"),
        (PIN + '[test]\nrequires = "pytest"', "`test.requires` must be a list"),
        (PIN + "[test]\nrequires = [1]", "`test.requires[0]` must be a string"),
        (PIN + '[test]\ncommand = "a \'b"', "cannot be split"),
        (PIN + '[build]\nproject = "a"\ncommand = "b"', "not both"),
        (PIN.replace("a" * 40, "main"), "40 hexadecimal digits"),
        ('[upstream]\ngit = "x"', "needs `upstream.commit`"),
        (PIN + ARCHIVE + 'url = "x"', "needs `upstream.tree`"),
        (PIN + ARCHIVE + 'url = "x"\npath = "y"', "exactly one"),
        (PIN + ARCHIVE + 'pypi = "x>=1"', "NAME==VERSION"),
        (PIN + '[queue]\nworktree = "."', "holds the project itself"),
        (PIN + '[queue]\nworktree = "w"\npatches = "w/p"', "lies inside `queue.worktree`"),
        (PIN + '[queue]\nworktree = ".git/w"', "lies inside .git"),
        (PIN.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_named(tmp_path, text, expected):
    (tmp_path / "patchq.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(UsageError, match=re.escape("patchq.toml")) as caught:
        find_project(tmp_path)
    assert expected in f"{caught.value} {caught.value.hint}"


def test_as_notepad_saves_it(tmp_path):
    (tmp_path / "patchq.toml").write_text(PIN.replace("a" * 40, "A" * 40), encoding="utf-8-sig", newline="\r\n")
    assert find_project(tmp_path).config.upstream.commit == "a" * 40


def test_outside_a_project(queue, tmp_path):
    assert "no patchq.toml" in queue.run("status", cwd=tmp_path, code=2).stderr
