"""What any target gets through the compilers' environment: a compiler cache and sanitizers."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# These two runtimes must be the first library of a process, which they are not in Python.
_PRELOADED = {"address": "libasan.so", "thread": "libtsan.so"}
# An include path that hardly any build uses.
_SALTED = "OBJCPLUS_INCLUDE_PATH"


def cache_variables(env: Mapping[str, str], root: Path) -> dict[str, str]:
    """Return the variables for sccache if it is set up, or else ccache, which then ignores where `root` is."""
    order = ("sccache", "ccache") if any(name.startswith("SCCACHE_") for name in env) else ("ccache",)
    launcher = next(filter(None, map(shutil.which, order)), None)
    if not launcher:
        return {}
    launchers = {f"CMAKE_{language}_COMPILER_LAUNCHER": launcher for language in ("C", "CXX", "CUDA")}
    return launchers | {"CCACHE_BASEDIR": str(root)}


def with_proof_caches(env: Mapping[str, str], root: Path, objects: Path, salt: str) -> dict[str, str]:
    """Return the environment for a build that must give what a machine with no cache would.

    A cache's direct mode skips the preprocessor, and so misses a header that has appeared since. sccache's is turned
    off. ccache's serves only builds with the same `salt`: it hashes the include paths for that mode alone. With neither
    program, patchq's own cache does the same, in the folder `objects`.
    """
    variables = {} if "CCACHE_DISABLE" in env else cache_variables(env, root)
    if not variables:
        own = [sys.executable, "-I", "-S", str(Path(__file__).with_name("object_cache.py")), str(objects)]
        variables = {f"CMAKE_{language}_COMPILER_LAUNCHER": ";".join(own) for language in ("C", "CXX")}
    paths = filter(None, (env.get(_SALTED), str(objects / salt)))
    variables |= {name: value for name, value in env.items() if name != "CCACHE_DEPEND"}  # a form of direct mode
    # Python checks its bytecode by the source's size, and its time in whole seconds.
    return variables | {_SALTED: os.pathsep.join(paths), "SCCACHE_DIRECT": "false", "PYTHONDONTWRITEBYTECODE": "1"}


def sanitizer_flags(env: Mapping[str, str], sanitizers: Sequence[str]) -> dict[str, str]:
    if not sanitizers:
        return {}
    flags = f"-fsanitize={','.join(sorted(sanitizers))} -fno-sanitize-recover=all -fno-omit-frame-pointer"
    return {name: f"{env.get(name, '')} {flags}".strip() for name in ("CFLAGS", "CXXFLAGS", "LDFLAGS")}


def sanitizer_runtime(env: Mapping[str, str], sanitizers: Sequence[str]) -> dict[str, str]:
    """Return what an interpreter needs to load a sanitized library that gcc built.

    The C++ library is loaded early too, or the sanitizer cannot intercept exceptions. Python frees little at exit,
    so leaks are not reported unless the user's ASAN_OPTIONS ask for it.
    """
    names = [_PRELOADED[name] for name in sanitizers if name in _PRELOADED]
    compiler = shutil.which(env.get("CXX", "c++"))
    if not names or not compiler:
        return {}
    paths = [
        subprocess.run([compiler, f"-print-file-name={name}"], capture_output=True, text=True).stdout.strip()
        for name in (*names, "libstdc++.so")
    ]
    preload = [*(path for path in paths if Path(path).is_absolute()), env.get("LD_PRELOAD", "")]
    return {"LD_PRELOAD": " ".join(preload).strip(), "ASAN_OPTIONS": f"detect_leaks=0:{env.get('ASAN_OPTIONS', '')}"}
