"""`check --prove --hunks`: which hunks a patch's tests notice."""

import json
import random
import re
import subprocess

import pytest

from patchq.gate.inert import Likeness, MacroNames, compare_code
from support.gate import TABLES, Gated, Page, message, numbers
from support.queue import FILES, NUMBERS, Executable, write

BOTH = numbers(_5="five", _30="thirty")
C_SOURCE = NUMBERS.replace(b"line ", b"int n").replace(b"\n", b";\n")


@pytest.fixture
def queue(tmp_path):
    return Gated(tmp_path, files=FILES | {"n.c": C_SOURCE})


def hunks(queue, name, *args, **options):
    return [hunk["verdict"] for hunk in queue.prove("--hunks", *args, **options)[name]["hunks"]]


def test_each_kind_of_hunk_and_its_reports(queue):
    source = C_SOURCE.replace(b"int n5;", b"int n5; // why")
    patch = queue.fix("1-fix", BOTH | {"n.c": source, "uses": "helper", "helper": ""}, "grep five numbers.txt")
    files = ("--html", "../a.html", "--save", "../a.json")
    said = queue.run("check", "--prove", "--hunks", "--github", *files)
    report = json.loads((queue.root / "../a.json").read_text())
    assert [(hunk["path"], hunk["verdict"]) for hunk in report["patches"][0]["hunks"]] == [
        ("helper", "needed to build"),
        ("n.c", "inert"),
        ("numbers.txt", "tested"),
        ("numbers.txt", "untested"),
        ("uses", "untested"),
    ]
    line = patch.read_text().split("\n").index("@@ -27,7 +27,7 @@ line 26") + 1
    assert [report["findings"][0][key] for key in ("rule", "level", "line")] == ["untested-hunk", "warning", line]
    assert f"::warning file=patches/1-fix.patch,line={line}," in said.stderr
    assert "Hunks: 1 tested, 1 needed to build, 1 inert, 2 untested." in said.stdout
    assert "untested: the tests pass without it@@ -27,7" in Page((queue.root / "../a.html").read_text()).text

    queue.builds()
    assert hunks(queue, "fix").count("untested") == 2 and queue.builds() == 0
    queue.configure(TABLES + '[check]\nrules = { untested-hunk = "error" }')
    queue.run("check", "--prove", "--hunks", code=1)


@pytest.mark.parametrize("seed", range(4))
def test_the_untested_hunks_are_those_that_no_test_reads(queue, seed):
    """Hunks add and remove lines, so that taking one out moves the others. A later patch changes lines beside them."""
    seeded = random.Random(seed)
    changes = {f"_{n}": f"ours {n}" + "\nmore" * seeded.randint(0, 9) for n in (3, 13, 23, 33)}
    read = [seeded.random() < 0.5 for _ in changes]
    read[seed] = True
    checks = [f"grep -x 'ours {key[1:]}' numbers.txt" for key, is_read in zip(changes, read, strict=True) if is_read]
    queue.fix("1-fix", numbers(**changes), " && ".join(checks))
    queue.add("2-later", numbers(**changes, _15="later", _24="beside"), message("Test: none (x)"))
    assert hunks(queue, "fix") == ["tested" if is_read else "untested" for is_read in read]


def test_a_hunk_is_taken_out_where_it_went_among_look_alikes(tmp_path):
    block = "a\nb\nc\nold\nd\ne\nf\ng\n"
    queue, new = Gated(tmp_path, files={"f": block * 3}), block.replace("old", "new" + "\nmore" * 8)
    queue.fix("1-fix", {"f": new + block + new}, "head -4 f | grep new")
    assert hunks(queue, "fix") == ["tested", "untested"]


def test_a_failure_that_a_later_patch_causes_is_not_the_hunks(queue):
    queue.fix("1-fix", BOTH, "grep five numbers.txt && { grep later numbers.txt || test -e ../nothing; }")
    queue.add("2-later", numbers(_5="five", _30="thirty", _31="later"), message("Test: none (x)"))
    write(queue.root, {"tests/fix.sh": 'cd "$PATCHQ_SOURCE"; grep five numbers.txt && grep later numbers.txt\n'})
    queue.configure(TABLES + '[patches.fix]\nkind = "feature"')
    first, second = queue.prove("--hunks")["fix"]["hunks"]
    assert (first["verdict"], second["verdict"]) == ("tested", "untested") and "cannot tell" in second["reason"]


@pytest.mark.parametrize("fails", ["test $n = 1", "test $n -ge 1"])
def test_a_failure_that_does_not_follow_the_hunk_tests_nothing(queue, tmp_path, fails):
    """The test fails once, or from then on, when it first finds the second hunk gone."""
    count = tmp_path / "count"
    script = f"""grep five numbers.txt || exit 1
        if test -e {count} || ! grep thirty numbers.txt; then echo >> {count}; n=$(wc -l < {count}); ! {fails}; fi"""
    queue.fix("1-fix", BOTH, script)
    assert hunks(queue, "fix")[1] == "untested"


def test_changes_without_hunks_and_several_commits(queue):
    first = queue.fix(
        "1-fix", {"src/a.c": Executable(FILES["src/a.c"]), "logo": b"\0"}, "test -x src/a.c -a ! -e src/b.c"
    )
    second = queue.add("2-more", {"src/b.c": None} | numbers(_5="five"))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    second.unlink()
    found = {hunk["path"]: hunk["verdict"] for hunk in queue.prove("--hunks")["fix"]["hunks"]}
    assert found == {"logo": "untested", "src/a.c": "tested", "numbers.txt": "untested", "src/b.c": "tested"}


@pytest.mark.parametrize("where", ["trailer", "table"])
def test_a_hunk_is_excused_with_a_reason(queue, where):
    excuse = 'numbers.txt "thirty" (only a GPU (or two) gets here)'
    queue.fix("1-fix", BOTH, "grep five numbers.txt", *([f"Untested-Hunk: {excuse}"] if where == "trailer" else []))
    queue.configure(TABLES + (f"[patches.fix]\nuntested_hunks = ['{excuse}']" if where == "table" else ""))
    found = queue.prove("--hunks")["fix"]["hunks"]
    assert (found[0]["verdict"], found[1]["verdict"]) == ("tested", "excused")
    assert found[1]["reason"] == "only a GPU (or two) gets here"


@pytest.mark.parametrize("excuse", ["numbers.txt", "numbers.txt ()", "other (why)", 'numbers.txt "line 4" (why)'])
def test_an_excuse_with_no_reason_or_no_hunk_is_an_error(queue, excuse):
    queue.fix("1-fix", BOTH, "true", f"Untested-Hunk: {excuse}")
    assert queue.findings(code=1) == [("bad-trailer", "error", "1-fix.patch")]


def test_since_tries_only_the_hunks_of_what_changed(queue):
    queue.fix("1-fix", BOTH, "grep five numbers.txt")
    queue.commit_project()
    queue.fix("2-new", {"src/a.c": "long a;\n", "src/b.c": "long b;\n"}, "grep long src/a.c")
    report = queue.json("check", "--prove", "--hunks", "--since", "HEAD")
    assert [finding["file"] for finding in report["findings"]] == ["2-new.patch"]


def test_shards_are_dealt_by_cost(queue):
    queue.fix("1-large", numbers(_5="five", _15="x", _25="x", _35="x"), "grep five numbers.txt")
    for number, name in enumerate("ab", 2):
        queue.fix(f"{number}-{name}", {name: "x\n"}, f"test -e {name}")
    assert [list(queue.prove("--hunks", "--shard", f"{k}/2")) for k in (1, 2)] == [["large"], ["a", "b"]]


SAME = [
    ("a.c", "int a; // old\n", "/* new\n */ int  a ;\n\n"),
    ("a.cpp", "if (a) { b(); }\n", "if (a)\n{\n    b();\n}\n"),
    ("a.h", "#define A 1 + \\\n 2 // old\n", "#define A 1 + 2\n"),
    ("a.cpp", "int n = 1'000; // it's\n", "int n = 1'000; // it is\n"),
    ("a.py", "f(a, b)  # old\n", "# new\nf(\n    a,\n    b,\n)\n"),
    ("a.sh", "echo a # old\n", "# new\n\necho a\n"),
    ("CMakeLists.txt", "set(A 1) # old\n", "# new\nset(A 1)\n"),
    ("a.c", "f(a,b); check(c);\n", "f(a, b); check(c); // new\n"),
    ("a.rs", "let a = 1; // old\n", "let a = 1;\n"),
]
DIFFERENT = [
    ("a.c", 'char *u = "http://a";\n', 'char *u = "http://b";\n'),
    ("a.c", 'char *s = "a b";\n', 'char *s = "a  b";\n'),
    ("a.c", 'char q = \'"\'; char *s = "//a";\n', 'char q = \'"\'; char *s = "//b";\n'),
    ("a.cpp", 'auto s = R"x(\n// a\n)x";\n', 'auto s = R"x(\n// b\n)x";\n'),
    ("a.c", "int b = a + +c;\n", "int b = a ++c;\n"),
    ("a.c", "// old\nf();\n", "// new \\\nf();\n"),
    ("a.c", "f();\n", "/* f(); */\n"),
    ("a.c", "#define A(x) x\n", "#define A (x) x\n"),
    ("a.c", "#define A 1\nint b;\n", "#define A 1 int b;\n"),
    ("a.c", "#include <a//b.h>\n", "#include <a//c.h>\n"),
    ("a.c", "#pragma once\n", "\n"),
    ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n"),
    ("a.py", 's = """\n# a\n"""\n', 's = """\n# b\n"""\n'),
    ("a.py", "#!/usr/bin/python2\n", "#!/usr/bin/python3\n"),
    ("a.sh", "echo a#b\n", "echo a#c\n"),
    ("a.sh", "echo ${#a} $#\n", "echo ${#b} $#\n"),
    ("a.sh", 'echo "\n# a\n"\n', 'echo "\n# b\n"\n'),
    ("a.sh", 'cat <<"END"\n# a\nEND\n', 'cat <<"END"\n# b\nEND\n'),
    ("a.sh", "echo a \\\n  b\n", "echo a \\\n# new\n  b\n"),
    ("a.sh", "echo a \\\n  b\n", "echo a \\\n\n  b\n"),
    ("CMakeLists.txt", 'file(WRITE f "\n#define A 1\n")\n', 'file(WRITE f "\n#define A 2\n")\n'),
    ("CMakeLists.txt", "file(WRITE f [[\n#define A 1\n]])\n", "file(WRITE f [[\n#define A 2\n]])\n"),
    ("a.go", "//go:build linux\npackage a\n", "//go:build darwin\npackage a\n"),
    ("a.c", "puts(named(a+b));\n", "puts(named(a + b));\n"),
    ("a.c", "puts(FOREIGN(a+b));\n", "puts(FOREIGN(a/**/+b));\n"),
    ("a.c", "#define SUM a+b\n", "#define SUM a + b\n"),
    ("a.c", "int a\\\nb;\n", "int a b;\n"),
    ("a.c", "case 1: // fall through\n", "case 1:\n"),
    ("a.rs", "/// assert!(true)\n", "/// assert!(false)\n"),
    ("a.java", 'String s = """\n// a\n""";\n', 'String s = """\n// b\n""";\n'),
    ("a.js", "let s = `\n\n`;\n", "let s = `\n`;\n"),
    ("a.js", "if (a) /[/*]1[*/]/.test(b);\n", "if (a) /[/*]2[*/]/.test(b);\n"),
    ("a.sh", "#SBATCH -n 1\n", "#SBATCH -n 2\n"),
    ("Makefile", "a:\n\tb\n", "a:\n    b\n"),
    ("data.txt", "# a\n", "# b\n"),
]


MOVED = [
    ("a.c", "int n = __LINE__;\n", "// new\nint n = __LINE__;\n"),
    ("a.c", "f(); check(a);\n", "\nf(); check(a);\n"),
    ("a.c", "check(a,\nb);\n", "check(a, b);\n"),
    ("a.sh", "echo $LINENO\n", "# new\necho $LINENO\n"),
    ("a.rs", "let a = line!();\n", "// new\nlet a = line!();\n"),
]
MACROS = MacroNames.of(["#define quote(x) #x\n#define named(x) \\\n quote(x)\n#define check(...) at(__LINE__)\n"])


@pytest.mark.parametrize("case", SAME + MOVED + DIFFERENT)
def test_only_comments_and_layout_are_inert(case):
    name, old, new = case
    expected = Likeness.SAME if case in SAME else Likeness.MOVES_LINES if case in MOVED else Likeness.DIFFERENT
    assert compare_code(name, old.encode(), new.encode(), MACROS) is expected


@pytest.mark.parametrize("seed", range(3))
def test_c_that_is_called_inert_is_the_same_after_the_preprocessor(seed):
    seeded = random.Random(seed)
    head = "#define quote(x) #x\n#define named(x) quote(x)\n#define check(...) at(__LINE__)\n"
    words = [
        "a",
        "=",
        "named",
        "(",
        "b",
        "+",
        "f",
        "(",
        "c",
        ")",
        ")",
        ";",
        "check",
        "(",
        "d",
        ",",
        "e",
        ")",
        ";",
        "g",
        "(",
        "h",
        ",",
        "quote",
        "(",
        "-",
        "i",
        ")",
        ")",
        ";",
        "j",
        "=",
        "__LINE__",
        ";",
        "k",
        ";",
    ]
    gaps = [seeded.choice(["", " ", "\n"]) for _ in words]
    texts = []
    for _ in range(40):
        changed = list(gaps)
        changed[seeded.randrange(len(gaps))] = seeded.choice(["", "  ", "\n", "/* c */", "// c\n"])
        texts.append(head + "".join(word + gap for word, gap in zip(words, changed, strict=True)) + "\n")
    original = head + "".join(word + gap for word, gap in zip(words, gaps, strict=True)) + "\n"
    inert = [text for text in texts if compare_code("a.c", original.encode(), text.encode(), MACROS) is Likeness.SAME]
    joined = "".join(f"#line 1\n{text}\nEND\n" for text in [original, *inert])
    output = subprocess.run(["cc", "-E", "-P", "-"], input=joined, capture_output=True, text=True, check=True).stdout
    results = {tuple(re.findall(r'"[^"]*"|\w+|\S', part)) for part in output.split("END")[:-1]}
    assert len(results) == 1 and 0 < len(inert) < len(texts)


def test_a_comment_that_a_test_reads_is_not_inert(queue):
    source = C_SOURCE.replace(b"int n5;", b"int n5; // five").replace(b"int n30;", b"int n30; // thirty")
    queue.fix("1-fix", {"n.c": source}, "grep five n.c")
    assert hunks(queue, "fix") == ["tested", "inert"]


def test_a_new_mode_or_name_is_a_hunk_beside_a_files_others(tmp_path):
    queue = Gated(tmp_path, files={"a.c": C_SOURCE, "b.c": C_SOURCE.upper()})
    files = {"a.c": Executable(C_SOURCE + b"// why\n"), "b.c": None, "c.c": C_SOURCE.upper() + b"// why\n"}
    queue.fix("1-fix", files, "test -x a.c")
    assert hunks(queue, "fix") == ["tested", "inert", "untested", "inert"]
