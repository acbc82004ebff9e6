"""Rules about the code. Imports inside functions count as any others do."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "tool" / "patchq"
# Highest first. What a list does not name is below all that it names.
LAYERS = {
    "patchq": ["__main__", "cli", "gate", "ci", "lab", "build", "stack", "series", "upstream"],
    "patchq.stack": ["adopt", "deliver", "operations", "transaction", "writeback", "replay", "worktree", "store"],
}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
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
