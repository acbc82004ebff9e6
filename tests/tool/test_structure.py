"""Rules about the code. Imports inside functions count as any others do."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

from support.writers import USES

PACKAGE = Path(__file__).parents[2] / "tool" / "patchq"
# Highest first. What a list does not name is below all that it names.
LAYERS = {
    "patchq": ["__main__", "cli", "bump", "gate", "ci", "lab", "build", "stack", "series", "upstream"],
    "patchq.stack": ["adopt", "deliver", "operations", "transaction", "writeback", "replay", "worktree", "store"],
}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
    if not path.is_relative_to(PACKAGE / "config/presets/llama.cpp")  # these go into a wheel, or serve its build
}


def nodes(kind):
    return [(module, node) for module, tree in MODULES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def imports():
    """Each of patchq's modules, with those of them that it imports."""
    found = {module: set() for module in MODULES}
    for module, node in nodes(ast.Import | ast.ImportFrom):
        assert not getattr(node, "level", 0), "a relative import hides its layer"
        for alias in node.names:
            name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if name.startswith("patchq"):
                found[module].add(name if name in MODULES else name.rpartition(".")[0])
    return found


def depth(package, module):
    name = module.removeprefix(f"{package}.").partition(".")[0]
    return LAYERS[package].index(name) if name in LAYERS[package] else len(LAYERS[package])


def test_imports_run_downward():
    for module, imported in imports().items():
        for other in imported:
            for package in LAYERS:
                if module.startswith(f"{package}.") and other.startswith(f"{package}."):
                    assert depth(package, other) >= depth(package, module), f"{module} imports {other}"


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(imports()).static_order())) == len(MODULES)


def test_each_module_of_the_stack_is_in_one_of_its_packages():
    assert {name.split(".")[2] for name in MODULES if name.startswith("patchq.stack.")} == {*LAYERS["patchq.stack"]}


def test_only_the_command_line_prints():
    users = {module for module, node in nodes(ast.Name) if node.id in ("print", "click", "SystemExit")}
    assert {module.split(".")[1] for module in users} == {"cli"}


def test_no_two_classes_share_a_name():
    assert [name for name, count in Counter(node.name for _, node in nodes(ast.ClassDef)).items() if count > 1] == []


def test_there_is_one_way_into_a_transaction():
    makers = {module for module, node in nodes(ast.Call) if ast.unparse(node.func) == "Transaction"}
    assert makers == {"patchq.stack.transaction.transaction"}


# Outside the transaction, these may write. Each writes only what can be made again, or what nobody had before.
MAY_WRITE = {
    "patchq.stack.transaction": "is the transaction",
    "patchq.files": "writes outputs and caches whole",
    "patchq.json_state": "writes patchq's own state",
    "patchq.config": "makes .patchq",
    "patchq.listing": "clears build folders",
    "patchq.process": "writes logs",
    "patchq.git": "makes repositories",
    "patchq.upstream": "fills the cache",
    "patchq.build": "works in .patchq and dist",
    "patchq.lab": "works in .patchq",
    "patchq.gate": "works in .patchq and in temporary folders",
    "patchq.bump.resolver": "works in .patchq and in temporary folders",
    "patchq.bump.account": "saves attempts in .patchq",
    "patchq.cli.commands.bump": "writes an output",
    "patchq.ci": "writes workflows as outputs, unless they were edited",
    "patchq.cli.reports": "writes reports as outputs",
    "patchq.stack.store": "writes objects, caches and temporary files",
    "patchq.stack.worktree.worktree": "makes a new git directory, and a temporary index",
    "patchq.stack.replay.remembered": "adds refs, and replaces none",
    "patchq.stack.deliver.conversions": "checks files out into a temporary folder",
    "patchq.stack.operations.dry_run": "makes a temporary repository",
    "patchq.stack.deliver.tar": "writes an output",
    "patchq.stack.operations.send": "writes an output",
}
WRITING_CALL = re.compile(
    r"(^|\.)(write_(text|bytes|whole|state|files?)|writing_whole|unlink|rmdir|mkdir|makedirs|rename|touch|chmod"
    r"|(sym|hard)link_to|check_out|move_repository|move_submodule)$"
    r"|^shutil\.(copy|move|rmtree)|^os\.(remove|replace|symlink|link|truncate|open)|references\.(create|delete)"
)
READING_GIT = {"cat-file", "check-attr", "check-ignore", "config", "diff", "diff-tree", "for-each-ref", "hash-object"}
READING_GIT |= {"log", "ls-files", "ls-tree", "merge-base", "rev-list", "rev-parse", "show", "status", "var"}


def git_command(call):
    """The command with which a call runs git in one of the user's repositories or in the work tree, if it does."""
    if re.search(r"^(ask_git|ask_paths|git_agrees)$|worktree\.git\.(run|line|start)$", ast.unparse(call.func)):
        words = [argument.value for argument in call.args if isinstance(argument, ast.Constant)]
        return next((word for word in words if re.fullmatch(r"[a-z][a-z-]*", word)), "unknown")
    return None


def writes(call):
    name = ast.unparse(call.func)
    if name.rpartition(".")[2] == "open":
        return any(re.fullmatch(r"'[rb]*[wxa+][b+]*'", ast.unparse(argument)) for argument in call.args)
    return bool(WRITING_CALL.search(name))


def test_nothing_writes_outside_the_transaction():
    def is_in(module, packages):
        return any(f"{module}.".startswith(f"{package}.") for package in packages)

    calls = nodes(ast.Call)
    assert [(m, ast.unparse(call)) for m, call in calls if writes(call) and not is_in(m, MAY_WRITE)] == []
    may_change_git = ["patchq.stack.transaction", "patchq.enclosing"]
    may_change_git += ["patchq.stack.deliver.conversions", "patchq.stack.store.merge_sides"]  # a temporary index
    changing_git = [(m, call) for m, call in calls if git_command(call) not in (None, *READING_GIT)]
    assert [(m, ast.unparse(call)) for m, call in changing_git if not is_in(m, may_change_git)] == []


def test_the_seeded_tests_use_every_command_that_makes_a_step():
    """Those that only apply before they build are covered by `source`, whose code they share."""
    graph = imports() | {"patchq.stack.deliver.source": set()}
    makers = {module for module in graph if "patchq.stack.transaction.step" in graph[module]}
    makers = {module for module in makers if not module.startswith("patchq.stack.transaction.")}
    writers = set()
    for command in (module for module in MODULES if module.startswith("patchq.cli.commands.")):
        reached, pending = set(), [command]
        while pending:
            reached.add(module := pending.pop())
            pending += graph[module] - reached
        if reached & makers:
            writers.add(command.rpartition(".")[2])
    assert "apply" in writers and writers - {name.split()[0] for name in USES} == set(), "see tests/support/writers.py"


def test_stored_json_is_read_in_one_place():
    readers = {module for module, node in nodes(ast.Call) if ast.unparse(node.func) in ("json.load", "json.loads")}
    assert readers == {"patchq.json_state"}


def test_no_code_asks_how_an_error_or_a_reason_is_worded():
    tests = [(module, ast.unparse(node)) for module, node in nodes(ast.Compare)]
    tests += [(module, ast.unparse(node.func)) for module, node in nodes(ast.Call)]
    wording = r"(error\.(message|hint|detail|cause)|\.reason)"
    assert [
        test for test in tests if re.search(rf"{wording}(\.(starts|ends)with| ==| !=)| in \w*{wording}$", test[1])
    ] == []


def test_what_only_posix_has_is_in_one_module():
    only_posix = r"fcntl\.|os\.(killpg|umask|sched_|fork|setsid|get[a-z]*[ug]id)|signal\.SIG(HUP|KILL|BUS)"
    users = {module for module, node in nodes(ast.Attribute) if re.match(only_posix, ast.unparse(node))}
    users |= {module for module, node in nodes(ast.keyword) if node.arg in ("start_new_session", "process_group")}
    assert users == {"patchq.posix"}
