"""One matrix product on ggml's CPU backend, called as a C program would call it."""

import ctypes
from contextlib import contextmanager
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p
from functools import cache

import numpy as np

from patchq_engine.raw import LIB_DIR, lib

DEPTH, ROWS = 256, 16


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


@cache
def cpu_library():
    """The library of a wheel with one CPU variant, or None."""
    path = LIB_DIR / "libggml-cpu.so"
    return ctypes.CDLL(path) if path.exists() else None


def call(name, *arguments):
    function = getattr(cpu_library(), name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


@contextmanager
def cpu_backend(exact=None):
    backend = call("ggml_backend_cpu_init")
    if exact is not None:
        address = call(
            "ggml_backend_reg_get_proc_address", call("ggml_backend_cpu_reg"), c_char_p(b"ggml_backend_set_exact")
        )
        ctypes.CFUNCTYPE(None, c_void_p, c_bool)(address.value)(backend, exact)
    yield backend
    call("ggml_backend_free", backend)


def product(backend, by_plan=False):
    """The bytes of the product of the same two random matrices, computed at once or through a plan."""
    context = call("ggml_init", InitParams(1 << 20))
    values, factors = np.random.default_rng(0).normal(size=(2, ROWS, DEPTH)), []
    for kind, data in [(lib.GGML_TYPE_F16, values[0].astype("f2")), (lib.GGML_TYPE_F32, values[1].astype("f4"))]:
        factors.append(call("ggml_new_tensor_2d", context, kind, c_int64(DEPTH), c_int64(ROWS)))
        ctypes.memmove(call("ggml_get_data", factors[-1]), data.tobytes(), data.nbytes)
    result, graph = call("ggml_mul_mat", context, *factors), call("ggml_new_graph", context)
    call("ggml_build_forward_expand", graph, result)
    if by_plan:
        plan = call("ggml_backend_graph_plan_create", backend, graph)
        call("ggml_backend_graph_plan_compute", backend, plan)
        call("ggml_backend_graph_plan_free", backend, plan)
    else:
        call("ggml_backend_graph_compute", backend, graph)
    found = ctypes.string_at(call("ggml_get_data", result), 4 * ROWS * ROWS)
    call("ggml_free", context)
    return found
