"""What any target gets through the compilers' environment: a compiler cache and sanitizers."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

# These two runtimes must be the first library of a process, which they are not in Python.
_PRELOADED = {"address": "libasan.so", "thread": "libtsan.so"}


def cache_variables(env: Mapping[str, str], root: Path) -> dict[str, str]:
    """sccache where it has been configured, or else ccache. Paths below `root` do not count, so checkouts share."""
    order = ("sccache", "ccache") if any(name.startswith("SCCACHE_") for name in env) else ("ccache",)
    launcher = next(filter(None, map(shutil.which, order)), None)
    if not launcher:
        return {}
    launchers = {f"CMAKE_{language}_COMPILER_LAUNCHER": launcher for language in ("C", "CXX", "CUDA")}
    return launchers | {"CCACHE_BASEDIR": str(root)}


def sanitizer_flags(env: Mapping[str, str], sanitizers: Sequence[str]) -> dict[str, str]:
    if not sanitizers:
        return {}
    flags = f"-fsanitize={','.join(sorted(sanitizers))} -fno-sanitize-recover=all -fno-omit-frame-pointer"
    return {name: f"{env.get(name, '')} {flags}".strip() for name in ("CFLAGS", "CXXFLAGS", "LDFLAGS")}


def sanitizer_runtime(env: Mapping[str, str], sanitizers: Sequence[str]) -> dict[str, str]:
    """What an interpreter needs to load a sanitized library that gcc built.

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
