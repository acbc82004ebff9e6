"""Cross-compiles ggml's CPU backend for Arm, and runs products of repacked weights under qemu-user.

scripts/checks/arm runs this. It fails unless, for each compiler, instruction set, type and number of rows:
exact mode takes at most LIMIT times the instructions of upstream's arithmetic, gives a row the same bits in each
batch, and with exact mode off the bits are those of upstream's own files. It also runs attention-bits.cpp.
"""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

LIMIT = 1.15
ATTENTION_CASES = 100

HERE = Path(__file__).parent
COMPILERS = {"gcc": ["aarch64-linux-gnu-gcc"], "clang": ["clang", "--target=aarch64-linux-gnu"]}
FEATURES = {"dotprod": "+dotprod", "i8mm": "+dotprod+i8mm", "sve": "+dotprod+i8mm+sve"}
QEMU = ["qemu-aarch64", "-cpu", "max,sve256=on"]
DEFINES = ["-DNDEBUG", "-D_GNU_SOURCE", "-DGGML_USE_CPU_REPACK"]

# These are compiled by each compiler for each instruction set, and the rest of ggml once.
KERNELS = ["ggml-cpu/repack.cpp", "ggml-cpu/arch/arm/repack.cpp"]
VARYING = [*KERNELS, "ggml-cpu/arch/arm/quants.c", "ggml-cpu/ggml-cpu.c"]
BASE = ["ggml.c", "ggml-alloc.c", "ggml-backend.cpp", "ggml-backend-meta.cpp", "ggml-threading.cpp"]


class Builder:
    def __init__(self, tree, work):
        self.tree = tree
        self.source = tree / "ggml/src"
        self.work = work
        work.mkdir(parents=True, exist_ok=True)
        template = (self.source / "ggml-version.h.in").read_text()
        (work / "ggml-version.h").write_text(re.sub(r"@\w+@", "1", template))

    def compile(self, path, level="-O3", compiler="gcc", features="dotprod"):
        name = "-".join([compiler, features, *path.parts[-3:]])
        output = self.work / f"{name}.o"
        folders = [self.work, self.tree / "ggml/include", self.source]
        folders += [self.source / "ggml-cpu", self.source / "ggml-cpu/arch/arm"]
        command = ["ccache"] if shutil.which("ccache") else []
        command += [*COMPILERS[compiler], f"-march=armv8.2-a{FEATURES[features]}", level, *DEFINES]
        command += ["-std=gnu11" if path.suffix == ".c" else "-std=gnu++17", *(f"-I{folder}" for folder in folders)]
        subprocess.run([*command, "-c", path, "-o", output], check=True)
        return output

    def common_objects(self):
        """All that is the same in each build. Only the quantizers run in a product, so the rest is not optimized."""
        quantizers = [self.source / "ggml-quants.c", self.source / "ggml-cpu/quants.c"]
        others = [self.source / name for name in BASE]
        for pattern in ("*.cpp", "tiled/*.cpp", "exact/*.cpp"):
            others += sorted(self.source.glob(f"ggml-cpu/{pattern}"))
        others = [path for path in others if path.name != "repack.cpp" and not path.name.startswith("attention")]
        return [self.compile(path) for path in quantizers] + [self.compile(path, "-O0") for path in others]

    def attention_objects(self, compiler):
        paths = sorted(self.source.glob("ggml-cpu/exact/attention*.cpp"))
        return [self.compile(path, compiler=compiler) for path in paths]

    def upstream_file(self, name):
        path = self.work / "upstream" / name.replace("/", "-")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(subprocess.check_output(["git", "-C", self.tree, "show", f"upstream:ggml/src/{name}"]))
        return path

    def plugin(self):
        major = int(re.search(r"version (\d+)", subprocess.check_output(["qemu-aarch64", "--version"], text=True))[1])
        path = self.work / "qemu-count.so"
        version = f"-DPLUGIN_VERSION={1 if major < 9 else 2}"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", version, HERE / "qemu-count.c", "-o", path], check=True)
        return path

    def link(self, name, objects):
        program = self.work / name
        objects = [self.compile(HERE / f"{name}.cpp", "-O1"), *objects]
        subprocess.run(["aarch64-linux-gnu-g++", "-static", "-pthread", *objects, "-o", program], check=True)
        return program

    def run_products(self, objects):
        """For each (type, rows, mode), the instructions and the hashes of the rows."""
        program = self.link("repacked-products", objects)
        output = subprocess.check_output([*QEMU, "-plugin", self.plugin(), program], text=True)
        products = {}
        for count, kind, rows, mode, hashes in re.findall(r"count (\d+)\nproduct (\S+) (\d+) (\w+) (.*)", output):
            products[kind, int(rows), mode] = (int(count), hashes.split())
        if not products:
            sys.exit(f"error: qemu counted no product:\n{output}")
        return products


def judge(title, ours, upstreams):
    """Print a line of ratios for each type, and return the faults."""
    sizes = sorted({rows for _, rows, _ in ours})
    print(f"{title:16}" + "".join(f"{rows:>4} rows" for rows in sizes))
    faults = []
    for kind in dict.fromkeys(kind for kind, _, _ in ours):
        line = f"  {kind:14}"
        for rows in sizes:
            count, hashes = ours[kind, rows, "exact"]
            stock_count, stock_hashes = upstreams[kind, rows, "stock"]
            line += f"{count / stock_count:9.2f}"
            where = f"{title}, {kind}, {rows} rows"
            if count > LIMIT * stock_count:
                faults.append(f"{where}: over {LIMIT} times upstream's instructions")
            if hashes != ours[kind, sizes[-1], "exact"][1][:rows]:
                faults.append(f"{where}: other bits than among {sizes[-1]} rows")
            if ours[kind, rows, "stock"][1] != stock_hashes:
                faults.append(f"{where}: other bits than upstream's with exact mode off")
        print(line, flush=True)
    return faults


def main():
    parser = argparse.ArgumentParser(prog="scripts/checks/arm")
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    arguments = parser.parse_args()

    builder = Builder(Path("third_party/llama.cpp"), Path(".patchq/arm"))
    common = builder.common_objects()
    faults = []
    for compiler in arguments.compilers:
        shared = [*common, *builder.attention_objects(compiler)]
        for features in arguments.features:
            options = {"compiler": compiler, "features": features}
            ours = {name: builder.compile(builder.source / name, **options) for name in VARYING}
            upstreams = ours | {name: builder.compile(builder.upstream_file(name), **options) for name in KERNELS}
            results = [builder.run_products([*shared, *objects.values()]) for objects in (ours, upstreams)]
            faults += judge(f"{compiler} {features}", *results)
        program = builder.link("attention-bits", [*shared, *ours.values()])
        if subprocess.run([*QEMU, program, str(ATTENTION_CASES)]).returncode != 0:
            faults.append(f"{compiler}: attention is not exact")
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
