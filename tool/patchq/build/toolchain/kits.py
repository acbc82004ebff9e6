"""The toolchains that `patchq setup` can install without root. A tool's `kit` names one."""

import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from patchq.build.toolchain.probe import toolchain_folder
from patchq.build.toolchain.tools import Toolchain
from patchq.errors import UsageError, suggest


@dataclass(frozen=True)
class Kit:
    """Packages for one folder below the toolchains' own, from conda-forge or else by pip."""

    folder: str
    conda: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    pip_layout: str = "--prefix"
    mend: Callable[[Path], None] | None = None  # is given the folder, once the packages are in it
    machines: tuple[str, ...] = ("x86_64", "aarch64")


_INTEL = ("x86_64",)
_MKL = "mkl-devel-dpcpp==2025.3.1"  # conda-forge's does not solve together with the compiler
_FIXED = {
    "icpx": Kit("sycl", conda=["dpcpp_linux-64=2025.3.2"], machines=_INTEL),
    "mkl": Kit("mkl", pip=[_MKL], machines=_INTEL),
    "onednn": Kit("mkl", pip=[_MKL, "onednn-devel==2025.3.0", "onednn==2025.3.0"], machines=_INTEL),
    # Beside SPIR-V's headers it would get spirv-tools 2026.2, which fails on some of ggml's shaders.
    "shaderc": Kit("shaderc", conda=["shaderc=2025.5", "spirv-tools=2026.4"]),
    "vulkan": Kit("vulkan", conda=["libvulkan-headers=1.4.341", "libvulkan-loader=1.4.341", "spirv-headers=1.4.350"]),
    "lavapipe": Kit("lavapipe", conda=["mesa-lavapipe=26.2", "libvulkan-loader"]),
}


def kit_named(name: str, toolchain: Toolchain, cuda_release: str = "") -> Kit:
    names = [*_FIXED, "cuda", "glibc", "glibc-aarch64"]
    if name not in names:
        raise UsageError(f"patchq has no kit `{name}`", hint=suggest(name, names))
    if name == "cuda":
        return _cuda(toolchain, cuda_release)
    if name.startswith("glibc"):
        return _old_glibc(name.partition("-")[2] or platform.machine())
    return _FIXED[name]


def _old_glibc(machine: str) -> Kit:
    """Return gcc with glibc 2.28. Python is there for its headers: a distribution's own include the machine's."""
    system = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    packages = [f"gxx_impl_{system}=14.3.0", f"sysroot_{system}=2.28", "python=3.11"]
    return Kit(f"glibc-{machine}", conda=packages, mend=_drop_rpath)


def _drop_rpath(folder: Path) -> None:
    """Keep conda's gcc from writing its own folder into every library's search path."""
    for specs in folder.glob("lib/gcc/*/*/specs"):
        text = re.sub(rb"%\{!static:-rpath [^}]*\}", b"", specs.read_bytes())
        specs.unlink()  # it may be a hard link into conda's cache
        specs.write_bytes(text)


def _cuda(toolchain: Toolchain, release: str) -> Kit:
    """Return the libraries for the machine's own nvcc. If it has none, or a release is asked for, a whole toolkit."""
    nvcc = toolchain.found.get("nvcc")
    has_own = nvcc and not release and not nvcc.path.is_relative_to(toolchain_folder() / "cuda")
    if not release:
        release = ".".join(nvcc.version.split(".")[:2]) if nvcc else _default_cuda()
    # NVIDIA's own meta-package knows which version of each part belongs to a release.
    if has_own:
        return Kit("cuda", pip=[f"cuda-toolkit[cublas,nvml]=={release}.*"], pip_layout="--target")
    if release.startswith("12."):  # whose pip package has no nvcc
        parts = ["cuda-nvcc-impl", "cuda-driver-dev", "libcublas-dev", "cuda-nvml-dev"]
        return Kit("cuda", conda=[f"cuda-version={release}", *parts])
    whole = f"cuda-toolkit[cublas,nvml,nvcc,cudart,cccl,crt,nvvm,culibos]=={release}.*"
    return Kit("cuda", pip=[whole], pip_layout="--target", mend=_add_cuda_names)


def _default_cuda() -> str:
    """Return the oldest release that builds here, as a newer one needs a newer driver. 13.0 clashes with glibc 2.43."""
    glibc = [int(part) for part in re.findall(r"\d+", platform.libc_ver()[1])]
    return "13.2" if glibc >= [2, 43] else "13.0"


def _add_cuda_names(folder: Path) -> None:
    """Add the names that CMake looks for, which NVIDIA's pip packages lack."""
    for root in folder.glob("nvidia/cu[0-9]*"):
        links = {"lib64": "lib", "lib/libcudart.so": f"libcudart.so.{root.name.removeprefix('cu')}"}
        for name, target in links.items():
            if not (root / name).exists():
                (root / name).symlink_to(target)
