"""Write type stubs for the installed wheel's native modules: python write_stubs.py FOLDER

They follow the patched headers, so they are not kept in the repository. scripts/test gives them to mypy in place of the
package's own, in which `lib` is Any. A pointer to an opaque struct gets a class of its own; other pointers stay Any.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

MODULES = ("_llama", "_llama_exact", "_verify")


def is_opaque(ffi: Any, ctype: Any) -> bool:
    try:
        ffi.sizeof(ctype)
    except ffi.error:
        return bool(ctype.kind == "struct")
    return False


def annotation(ffi: Any, ctype: Any, opaque: set[str]) -> str:
    """Return the Python type of a C type. `opaque` collects the names of the classes that this needs."""
    if ctype.kind == "void":
        return "None"
    if ctype.kind in ("primitive", "enum"):
        return {"_Bool": "bool", "float": "float", "double": "float"}.get(ctype.cname, "int")
    if ctype.kind == "pointer" and is_opaque(ffi, ctype.item):
        name: str = ctype.item.cname.removeprefix("struct ") + "_pointer"
        opaque.add(name)
        return name
    return "Any"


def members(module: Any, opaque: set[str]) -> list[str]:
    lines = []
    for name in dir(module.lib):
        value = getattr(module.lib, name)
        if isinstance(value, int):
            lines.append(f"    {name}: int")
        elif isinstance(value, module.ffi.CData):
            lines.append(f"    {name}: Any")
        else:
            ctype = module.ffi.typeof(value)
            result, *types = (annotation(module.ffi, each, opaque) for each in (ctype.result, *ctype.args))
            parameters = ["self", *(f"arg{index}: {kind}" for index, kind in enumerate(types)), "/"]
            lines.append(f"    def {name}({', '.join(parameters)}) -> {result}: ...")
    return lines


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    defined: set[str] = set()
    for name in MODULES:
        opaque: set[str] = set()
        body = members(importlib.import_module(f"patchq_engine.{name}"), opaque)
        lines = ["from typing import Any"]
        lines += [f"from patchq_engine._llama import {kind}" for kind in sorted(opaque & defined)]
        lines += [f"class {kind}: ..." for kind in sorted(opaque - defined)]
        lines += ["class _Lib:", *body, "ffi: Any", "lib: _Lib", ""]
        (folder / f"{name}.pyi").write_text("\n".join(lines), encoding="utf-8")
        defined = defined or opaque


if __name__ == "__main__":
    main(Path(sys.argv[1]))
