"""Random models of upstream's architectures, written by its own test-llama-archs. It needs Linux and a compiler.

`python -m support.upstream_models FOLDER` writes them all, which takes 1.3 GB.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf

from patchq_engine.raw import INCLUDE_DIR, LIB_DIR

ROOT = Path(__file__).parents[2]


def write(folder, pattern="."):
    """Write a model of each architecture that the regular expression finds."""
    with tempfile.TemporaryDirectory() as scratch:
        generator = _compile(Path(scratch, "test-llama-archs"))
        # ggml looks for its backends in the current folder.
        subprocess.run([generator, "-s", "1", "-a", pattern, "-o", folder.resolve()], cwd=LIB_DIR, check=True)
    for path in folder.glob("*.gguf"):
        _make_sensitive(path)


def source_tree():
    return Path(subprocess.check_output([sys.executable, "-m", "patchq", "source"], cwd=ROOT, text=True).strip())


def _compile(program):
    source = source_tree()
    sources = [source / "tests/test-llama-archs.cpp", Path(__file__).with_name("generator_stubs.cpp")]
    command = [os.environ.get("CXX", "c++"), "-std=c++17", f"-I{INCLUDE_DIR}", f"-I{source}/common", *sources]
    command += [f"-L{LIB_DIR}", f"-Wl,-rpath,{LIB_DIR}", "-lllama", "-lggml", "-lggml-base", "-o", program]
    # The rest of the common library is called only by the generator's own tests.
    subprocess.run([*command, "-no-pie", "-Wl,--unresolved-symbols=ignore-all"], check=True)
    return program


def _make_sensitive(path):
    """Add 1 to the norms and scales. They are drawn near 0, which would hide a wrong state."""
    reader = gguf.GGUFReader(path, "r+")
    for tensor in reader.tensors:
        if path.name.startswith("gemma4") and "q_norm" in tensor.name:
            continue  # its attention is not scaled down, and would then make chaos of rounding
        if tensor.name.endswith("scale") or ("norm" in tensor.name and tensor.name.endswith(".weight")):
            tensor.data[...] += 1
    reader.data.flush()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
