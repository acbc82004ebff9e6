"""Writes the lower part of four pages in docs/reference from the code. With --check it only says if they are stale.

The commands come from click's help, patchq.toml from the docstrings in patchq.config, the engine's commands from their
parser, and the Python API from the bindings' source, which is read and not imported.
"""

import argparse
import dataclasses
import functools
import inspect
import json
import re
import runpy
import sys
import textwrap
import types
import typing
from pathlib import Path

import click
import griffe

from patchq.cli import main as patchq
from patchq.config import Config

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
MARKER = "<!-- scripts/reference writes the rest of this page from the code. -->\n"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(header) + " |", "|---" * len(header) + "|"]
    for row in rows:
        cells = [" ".join(cell.split()).replace("|", "\\|") for cell in row]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)


def anchor_of(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def headings_of(page: Path) -> dict[str, str]:
    """Return a page's headings by their anchors. The title is under the empty anchor too."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {"": headings[0]} | {anchor_of(heading): heading for heading in headings}


def with_links(text: str) -> str:
    """Turn each `docs/PAGE.md#ANCHOR` into a link whose text is that heading."""

    def link(match: re.Match[str]) -> str:
        heading = headings_of(DOCS / match["page"]).get(match["anchor"] or "")
        if heading is None:
            sys.exit(f"error: a docstring refers to {match[0]}, and there is no such heading")
        return f"[{heading}](../{match[0].removeprefix('docs/')})"

    return re.sub(r"\bdocs/(?P<page>[\w/-]+\.md)(#(?P<anchor>[\w-]+))?", link, text)


# The commands


def help_as_markdown(text: str) -> list[str]:
    """Return the paragraphs of a command's help. One that click does not wrap is a label above indented lines."""
    parts = []
    for paragraph in inspect.cleandoc(text).split("\n\n"):
        if not paragraph.startswith("\b"):
            parts.append(paragraph)
            continue
        label, _, lines = paragraph.removeprefix("\b\n").partition("\n")
        language = "sh" if label.startswith("Example") else "text"
        parts += [label, f"```{language}\n{textwrap.dedent(lines)}\n```"]
    return parts


def option_row(option: click.Option, context: click.Context) -> list[str]:
    flags, _ = option.get_help_record(context)
    flags = re.sub(r"\[(.*\|.*)\]", lambda choices: choices[1].replace("|", " or "), flags)
    effect = option.help or ""
    if option.show_default:
        effect += f" The default is `{option.default}`."
    if option.multiple:
        effect += " It may be repeated."
    return [f"`{flags}`", effect]


def guide_to(name: str) -> str:
    """Return a link to the section that says how a command behaves."""
    anchor = f"patchq-{name}"
    for page in sorted([*DOCS.glob("how-to/*.md"), *DOCS.glob("explanation/*.md")]):
        headings = headings_of(page)
        if anchor in headings:
            return f"[{headings['']}](../{page.relative_to(DOCS)}#{anchor})"
    sys.exit(f"error: no page in docs/how-to or docs/explanation has the heading `patchq {name}`")


def commands() -> list[str]:
    top = click.Context(patchq, info_name="patchq")
    overview = []
    sections = []
    for name in patchq.list_commands(top):
        command = patchq.get_command(top, name)
        context = click.Context(command, parent=top, info_name=name)
        summary, *rest = help_as_markdown(command.help)
        overview.append([f"[`{name}`](#patchq-{name})", summary])
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        sections += [f"## `patchq {name}`", f"```text\n{usage}\n```", summary, *rest]
        options = [option for option in command.params if isinstance(option, click.Option) and not option.hidden]
        if options:
            sections.append(table(["Option", "Effect"], [option_row(option, context) for option in options]))
        sections.append(f"More in {guide_to(name)}.")
    exit_codes = re.findall(r"(?m)^ +(\d+) +(.*)", patchq.help)
    return [table(["Command", "Does"], overview), "## Exit codes", table(["Code", "Meaning"], exit_codes), *sections]


# The engine's commands


def argument_row(action: argparse.Action) -> list[str]:
    words = [", ".join(action.option_strings)]
    if action.choices:
        words.append(" or ".join(map(str, action.choices)))
    elif action.metavar:
        words.append(action.metavar)
    effect = action.help % vars(action)
    if action.required and action.option_strings:
        effect += " It must be given."
    return [f"`{' '.join(words).strip()}`", effect]


def engine_commands() -> list[str]:
    module = runpy.run_path(str(ROOT / "bindings/src/patchq_engine/_cli/arguments.py"))
    _, parsers = module["make_parsers"]()
    sections = []
    for name, parser in parsers.items():
        example = parser.epilog.removeprefix("Example: ")
        rows = [argument_row(action) for action in parser._actions if action.dest != "help"]
        sections += [f"## `{name}`", parser.description, f"```sh\n{example}\n```", table(["Argument", "Effect"], rows)]
    return sections


# patchq.toml

TYPE_NAMES = {str: "string", int: "integer", bool: "boolean", list: "list", dict: "table"}
# What a heading calls the name of each table in a group of tables. The default is NAME.
PLACEHOLDERS = {"options": "OPTION", "tools": "TOOL", "devices": "DEVICE", "major": "N"}


@functools.cache
def source_of(module: str) -> griffe.Module:
    file = Path(sys.modules[module].__file__)
    return griffe.visit(module.rpartition(".")[2], file, file.read_text())


def docstring_of(kind: type, key: str = "") -> str:
    """Return the docstring of a table's class, or that below one of its fields."""
    owner = kind
    if key:
        owner = next(base for base in kind.__mro__ if key in inspect.get_annotations(base))
    found = source_of(owner.__module__)[owner.__name__]
    if key:
        found = found[key]
    if not found.docstring:
        sys.exit(f"error: {found.filepath}:{found.lineno}: `{found.name}` needs a docstring, for the manual")
    return with_links(found.docstring.value)


def type_name(kind: typing.Any) -> str:
    if isinstance(kind, types.UnionType):
        return " or ".join(type_name(each) for each in typing.get_args(kind) if each is not types.NoneType)
    return TYPE_NAMES[typing.get_origin(kind) or kind]


def key_row(kind: type, field: dataclasses.Field[typing.Any]) -> list[str]:
    default = field.default
    if field.default_factory is not dataclasses.MISSING:
        default = field.default_factory()
    meaning = docstring_of(kind, field.name)
    if default is dataclasses.MISSING:
        meaning += " It must be given."
    elif default:
        meaning += f" The default is `{json.dumps(default)}`."
    return [f"`{field.name}`", type_name(field.type), meaning]


def settings(kind: type = Config, path: tuple[str, ...] = (), brackets: str = "[{}]") -> list[str]:
    """Return the section of one table, and those of the tables below it."""
    rows = []
    below = []
    for field in dataclasses.fields(kind):
        inner = (field.type, *typing.get_args(field.type))[-1]
        if not dataclasses.is_dataclass(inner):
            rows.append(key_row(kind, field))
        elif typing.get_origin(field.type) is dict:
            below += settings(inner, (*path, field.name, PLACEHOLDERS.get(field.name, "NAME")))
        elif typing.get_origin(field.type) is list:
            below += settings(inner, (*path, field.name), "[[{}]]")
        else:
            below += settings(inner, (*path, field.name))
    keys = table(["Key", "Type", "Value"], rows)
    if not path:
        return ["## Above the first table", keys, *below]
    level = "##" if path[1:] in ((), ("NAME",)) else "###"
    return [f"{level} `{brackets.format('.'.join(path))}`", docstring_of(kind), keys, *below]


# The Python API


def signature(name: str, function: griffe.Function) -> str:
    """Return a call's name, parameters and result, on one line or with a line for each parameter."""
    kinds = griffe.ParameterKind
    stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}
    parts = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        part = f"{stars.get(parameter.kind, '')}{parameter.name}: {parameter.annotation}"
        if parameter.default is not None and parameter.kind not in stars:
            part += f" = {parameter.default}"
        parts.append(part)
    result = "" if function.name == "__init__" else f" -> {function.returns}"
    line = f"{name}({', '.join(parts)}){result}"
    if len(line) > 88:
        line = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){result}"
    return line


def code(text: str) -> str:
    return f"```py\n{text}\n```"


def description(member: griffe.Object) -> list[str]:
    """Return a docstring's prose, and its `Args:` and `Attributes:` as tables."""
    if not member.docstring:
        return []
    parts = []
    for section in member.docstring.parse("google", warnings=False):
        if isinstance(section.value, str):
            parts.append(with_links(section.value))
        else:
            heading = section.kind.value.removesuffix("s").capitalize()
            parts.append(table([heading, "Meaning"], [[f"`{item.name}`", item.description] for item in section.value]))
    return parts


def is_made_by_users(kind: griffe.Class) -> bool:
    """A class whose constructor takes one of the bindings' inner objects is only ever handed out."""
    if "__init__" not in kind.members:
        return False
    types_taken = [getattr(each.annotation, "canonical_path", "") for each in kind["__init__"].parameters]
    return not any(re.fullmatch(r"patchq_engine\._\w+\.(Handle|Run)", name) for name in types_taken)


def class_section(kind: griffe.Class) -> list[str]:
    parts = []
    if is_made_by_users(kind):
        parts.append(code(signature(kind.name, kind["__init__"])))
    parts += description(kind)
    bases = [f"`{base}`" for base in kind.bases if kind.name.endswith("Error") or str(base) in kind.package.exports]
    if bases:
        parts.append(f"It derives from {' and '.join(bases)}.")
    members = [member for name, member in sorted(kind.all_members.items()) if not name.startswith("_")]
    attributes = [member for member in members if member.is_attribute]
    for attribute in attributes:
        if attribute.docstring:
            parts.append(f"`{attribute.name}`: {attribute.docstring.value}")
    plain = [f"`{attribute.name}`" for attribute in attributes if not attribute.docstring]
    if plain and "dataclass" not in kind.labels:  # whose attributes are its parameters
        parts.append(f"Attributes: {', '.join(plain)}.")
    for method in members:
        if method.is_function:
            parts += [f"### `{kind.name}.{method.name}`", code(signature(method.name, method)), *description(method)]
    return parts


def api() -> list[str]:
    package = griffe.load("patchq_engine", search_paths=[ROOT / "bindings/src"], allow_inspection=False)
    parts = []
    for name in sorted(package.exports, key=lambda name: (name.endswith("Error"), name.lower())):
        member = package[name].final_target
        parts.append(f"## `{name}`")
        if member.is_class:
            parts += class_section(member)
        elif member.is_function:
            parts += [code(signature(name, member)), *description(member)]
        else:
            parts += [code(f"{name} = {member.value}"), *description(member)]
    return [*parts, "## Type aliases", code(aliases_in("\n".join(parts), package))]


def aliases_in(text: str, package: griffe.Module) -> str:
    """Return the definition of each type alias that the signatures name and the package does not export."""
    used = set(re.findall(r"\b[A-Z][a-z]\w*", text)) - set(package.exports)
    lines = set()
    for module in package.modules.values():
        for name, member in module.members.items():
            if name in used and not member.is_alias and member.is_attribute:
                lines.add(f"{name} = {member.value}")
    return "\n".join(sorted(lines))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/reference", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a page is stale")
    is_check = parser.parse_args().check
    pages = {
        "commands.md": commands,
        "engine-commands.md": engine_commands,
        "configuration.md": settings,
        "api.md": api,
    }
    for name, generate in pages.items():
        page = DOCS / "reference" / name
        old = page.read_text()
        new = old[: old.index(MARKER)] + MARKER + "\n" + "\n\n".join(generate()) + "\n"
        if not is_check:
            page.write_text(new)
        elif new != old:
            sys.exit(f"error: {page.relative_to(ROOT)} is stale. Run scripts/reference.")


if __name__ == "__main__":
    main()
