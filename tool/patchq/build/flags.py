"""What any target gets through the compilers' environment: a compiler cache, sanitizers and coverage."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

# These two runtimes must be the first library of a process, which they are not in Python.
_PRELOADED = {"address": "libasan.so", "thread": "libtsan.so"}
# An include path that hardly any build uses.
_SALTED = "OBJCPLUS_INCLUDE_PATH"


def compiler_cache(env: Mapping[str, str]) -> str | None:
    """Return the path of ccache or sccache. Where both are installed, sccache is taken only if it is set up."""
    is_set_up = any(name.startswith("SCCACHE_") for name in env)
    names = ["sccache", "ccache"] if is_set_up else ["ccache", "sccache"]
    return next(filter(None, map(shutil.which, names)), None)


def cache_variables(env: Mapping[str, str], root: Path) -> dict[str, str]:
    """Return the variables that have CMake use the compiler cache. ccache then ignores where `root` is."""
    launcher = compiler_cache(env)
    if not launcher:
        return {}
    launchers = {f"CMAKE_{language}_COMPILER_LAUNCHER": launcher for language in ("C", "CXX", "CUDA")}
    return launchers | {"CCACHE_BASEDIR": str(root)}


def without_cache_shortcuts(env: Mapping[str, str], salt: Path) -> dict[str, str]:
    """Return the environment for a build that must give what a machine with no compiler cache would.

    A cache's direct mode skips the preprocessor, and so misses a header that has appeared since. sccache's is turned
    off. ccache's serves only builds with the same `salt`, as it hashes the include paths for that mode alone.
    """
    variables = {name: value for name, value in env.items() if name != "CCACHE_DEPEND"}  # a form of direct mode
    variables[_SALTED] = os.pathsep.join(filter(None, (env.get(_SALTED), str(salt))))
    variables["SCCACHE_DIRECT"] = "false"
    variables["CCACHE_NOHASHDIR"] = "1"  # or with -g, each of the proofs' two folders would compile everything
    variables["PYTHONDONTWRITEBYTECODE"] = "1"  # Python checks bytecode by its source's size and time in seconds
    return variables


def sanitizer_flags(env: Mapping[str, str], sanitizers: Sequence[str]) -> dict[str, str]:
    if not sanitizers:
        return {}
    flags = f"-fsanitize={','.join(sorted(sanitizers))} -fno-sanitize-recover=all -fno-omit-frame-pointer"
    return {name: f"{env.get(name, '')} {flags}".strip() for name in ("CFLAGS", "CXXFLAGS", "LDFLAGS")}


def compilers_in(env: Mapping[str, str], defines: Mapping[str, str]) -> dict[str, str]:
    """Return the paths of the C and C++ compilers that a build will use, each under the variable of its flags."""
    commands = {
        "CFLAGS": defines.get("CMAKE_C_COMPILER") or env.get("CC") or "cc",
        "CXXFLAGS": defines.get("CMAKE_CXX_COMPILER") or env.get("CXX") or "c++",
    }
    found = {}
    for name, command in commands.items():
        for word in [*command.split(), command]:  # the last program, as a launcher may come first
            if path := shutil.which(word, path=env["PATH"]):
                found[name] = path
    return found


def coverage_flags(env: Mapping[str, str], defines: Mapping[str, str]) -> dict[str, str]:
    """Return the flags with which gcc and clang count each line that runs, and list the files that they read.

    An inlined function could vanish into its caller and seem never to run. Threads could lose each other's counts.
    """
    # CMake ignores CPPFLAGS, and asks for dependency files by itself. With -MD its probes would litter the project.
    flags = {"LDFLAGS": "--coverage", "CPPFLAGS": "-MD"}
    for name, compiler in compilers_in(env, defines).items():
        if _is_gcc(compiler):
            # -pthread gives it atomic counts. ccache 4.7 caches nothing that is compiled with -fprofile-update.
            flags[name] = "--coverage -fno-inline -pthread -fprofile-abs-path"
        else:
            flags[name] = "--coverage -fno-inline -fprofile-update=atomic"
    return {name: f"{env.get(name, '')} {words}".strip() for name, words in flags.items()}


@cache
def _is_gcc(compiler: str) -> bool:
    said = subprocess.run([compiler, "--version"], stdin=subprocess.DEVNULL, capture_output=True).stdout
    return b"Free Software Foundation" in said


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
