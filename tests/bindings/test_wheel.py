"""The installed wheel as a whole: its log, its raw layer, what it says of itself, and its use from C."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from patchq_engine import InputError, Model, build_info
from patchq_engine.raw import INCLUDE_DIR, LIB_DIR, ffi, lib
from support.engine import assert_same, new_context
from support.server import needs_server

ROOT = Path(__file__).parents[2]


def python(*args, cwd):
    return subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True, check=True)


def test_info_names_the_pin_and_the_series(tmp_path):
    info = json.loads(python("-m", "patchq_engine", "info", "--json", cwd=tmp_path).stdout)
    upstream = tomllib.loads((ROOT / "patchq.toml").read_text())["upstream"]
    assert info["upstream"] == upstream["commit"]
    assert info["patches"] == sorted(path.name for path in (ROOT / "patches").glob("*.patch"))
    assert re.fullmatch("[0-9a-f]{40}", info["tree"]) and info["tree"] != upstream["tree"]
    processors = [device["name"] for device in info["devices"] if device["kind"] != "accelerator"]  # a Mac has BLAS
    assert (info["target"], processors) == ("cpu", ["CPU"])
    assert info["tree"] in python("-m", "patchq_engine", "info", cwd=tmp_path).stdout


def test_the_version_headers_hold_the_pin_and_not_the_work_trees_head():
    assert ffi.string(lib.ggml_commit()).decode() == build_info().upstream[:7]


def test_it_is_one_abi3_wheel_with_both_licences():
    distribution = metadata.distribution("patchq-engine")
    assert re.search("Tag: cp311-abi3-(manylinux|linux|macosx)", distribution.read_text("WHEEL"))
    licences = " ".join(file.read_text() for file in distribution.files if file.name == "LICENSE")
    assert "The ggml authors" in licences and "The patchq authors" in licences


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")
def test_libraries_look_for_each_other_beside_themselves_only():
    libraries = list(LIB_DIR.parent.rglob("*.so*"))
    assert {"libllama.so", "libggml.so", "libggml-base.so", "libggml-cpu.so"} <= {path.name for path in libraries}
    for library in libraries:
        dynamic = subprocess.check_output(["readelf", "-d", library], text=True)
        assert re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic) in (["$ORIGIN"], ["$ORIGIN/lib"])


def test_the_log_goes_to_logging_in_whole_lines(llama, caplog, capfd):
    with caplog.at_level(logging.INFO, "patchq_engine"):
        new_context(Model(llama.path), n_seq_max=1)
    levels = {record.getMessage(): record.levelno for record in caplog.records}
    assert levels["llama_context: constructing llama_context"] == logging.INFO
    assert [level for text, level in levels.items() if "training context overflow" in text] == [logging.WARNING]
    assert "." not in levels
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_in_the_log_callback_is_not_swallowed(llama, caplog):
    class Interrupt(logging.Filter):
        def filter(self, record):
            raise KeyboardInterrupt

    with caplog.at_level(logging.INFO, "patchq_engine"), caplog.filtering(Interrupt()):  # noqa: SIM117
        with pytest.raises(KeyboardInterrupt):
            Model(llama.path)


def test_python_exits_quietly_with_objects_still_open(llama, tmp_path):
    code = f"from patchq_engine import *; c = Context(Model({str(llama.path)!r})); c.decode([1]); c.me = c"
    assert python("-c", code, cwd=tmp_path).stderr == ""


AT_EXIT = """
import atexit, sys, threading
atexit.register(lambda: print(model._handle.closed, context._handle.closed, idle._handle.closed))
from patchq_engine import Context, Model
model = Model(sys.argv[1])
context, idle = Context(model), Context(model)
atexit.register(lambda: idle.decode([1]))

def stay_in_the_engine():
    with context._handle.use():
        entered.set()
        threading.Event().wait()

if sys.argv[2] == "busy":
    entered = threading.Event()
    threading.Thread(target=stay_in_the_engine, daemon=True).start()
    entered.wait()
"""


@pytest.mark.parametrize(("state", "closed"), [("idle", "True True True\n"), ("busy", "False False True\n")])
def test_what_is_open_is_closed_at_exit_unless_a_thread_is_in_it(llama, tmp_path, state, closed):
    result = python("-c", AT_EXIT, llama.path, state, cwd=tmp_path)
    assert (result.stdout, result.stderr) == (closed, "")


FREED = """
from patchq_engine._handle import Handle
parent = Handle("model", "parent", print)
child = Handle("context", "child", print, parent)
"""


@pytest.mark.parametrize("first", ["", "import weakref; weakref.finalize(object, int)"], ids=["alone", "after-weakref"])
def test_closing_at_exit_frees(tmp_path, first):
    """Once weakref's own exit function has run, calling a finalizer does nothing."""
    assert python("-c", first + FREED, cwd=tmp_path).stdout == "child\nparent\n"


AS_A_GPU_WHEEL = """
import atexit, sys, threading, time
atexit.register(lambda: (thread.join(), print(calls, context._handle.closed)))
from patchq_engine import Context, Model, _log, _recorded
_recorded.RECORDED["gpu_backends"]["sycl"] = ""
context = Context(Model(sys.argv[1], device="CPU"))

def work():
    while True:
        with context._handle.use():
            entered.set()
            while not _log._only_caller:
                time.sleep(0.01)
            time.sleep(0.2)
            calls.append("ended")

calls, entered = [], threading.Event()
thread = threading.Thread(target=work, daemon=True)
thread.start()
entered.wait()
"""


def test_a_gpu_wheel_waits_at_exit_for_a_threads_call_and_allows_no_other(llama, tmp_path):
    result = python("-c", AS_A_GPU_WHEEL, llama.path, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("['ended'] True\n", "")


def test_the_raw_layer_has_the_current_api_and_not_the_deprecated_one(llama):
    assert hasattr(lib, "llama_process") and hasattr(lib, "llama_state_seq_get_data_ext")
    assert not any(hasattr(lib, name) for name in ("llama_decode", "llama_encode", "llama_batch_get_one"))
    with new_context(llama) as context:
        context.decode([1, 2])
        assert_same(ffi.unpack(lib.llama_get_logits(context.raw), llama.n_vocab), context.logits(1))


def test_a_c_program_links_to_the_shipped_libraries(llama, tmp_path):
    (tmp_path / "main.c").write_text("""
        #include <llama.h>
        int main(int argc, char ** argv) {
            ggml_backend_load_all_from_path(argv[1]);
            struct llama_model * model = llama_model_load_from_file(argv[2], llama_model_default_params());
            printf("%d", llama_model_n_embd(model));
        }""")
    link = [f"-L{LIB_DIR}", f"-Wl,-rpath,{LIB_DIR}", "-lllama", "-lggml"]
    subprocess.run([os.environ.get("CC", "cc"), "main.c", f"-I{INCLUDE_DIR}", *link], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out", LIB_DIR, llama.path]) == b"64"


@needs_server
@pytest.mark.skipif(sys.platform != "linux", reason="asks glibc's loader")
def test_llama_server_is_on_the_path_and_uses_the_wheels_libllama():
    program = Path(sys.executable).with_name("llama-server")
    result = subprocess.run(
        [program, "--version"], capture_output=True, text=True, env={"LD_DEBUG": "libs"}, check=True
    )
    assert build_info().upstream[:7] in result.stderr and f"calling init: {LIB_DIR}/libllama.so" in result.stderr


def test_a_model_goes_on_the_device_that_is_named(llama):
    assert llama.devices == Model(llama.path).devices == Model(llama.path, device="cpu").devices == ["CPU"]
    assert [(backend.name, backend.loaded, backend.problem) for backend in build_info().backends] == [
        ("cpu", True, None)
    ]
    with pytest.raises(InputError, match="cpu wheel has no device 'CUDA0'"):
        Model(llama.path, device="CUDA0")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["missing", "empty"])
def test_a_cpu_backend_that_does_not_load_is_not_blamed_on_the_processor(tmp_path, damage):
    package = shutil.copytree(LIB_DIR.parent, tmp_path / "patchq_engine")
    for module in package.glob("lib/libggml-cpu*"):
        damage(module)
    said = python("-c", "from patchq_engine.devices import backends; print(backends())", cwd=tmp_path).stdout
    assert "libggml-cpu" in said and "lacks instructions" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="uses GNU ld's options, and glibc's messages")
def test_a_gpu_backend_that_does_not_load_is_explained_and_the_cpu_is_used_only_by_name(llama, tmp_path):
    """A copy of the package gets a module that needs a library which is then removed."""
    package = shutil.copytree(LIB_DIR.parent, tmp_path / "patchq_engine")
    (tmp_path / "empty.c").touch()
    compile_ = [os.environ.get("CC", "cc"), "-shared", "empty.c", "-o"]
    subprocess.run([*compile_, "libvendor.so"], cwd=tmp_path, check=True)
    module = [package / "lib/libggml-hip.so", "-Wl,--no-as-needed", "-L.", "-lvendor"]
    subprocess.run([*compile_, *module], cwd=tmp_path, check=True)
    (tmp_path / "libvendor.so").unlink()
    recorded = package / "build-info.json"
    recorded.write_text(json.dumps(json.loads(recorded.read_text()) | {"gpu_backends": {"hip": ""}}))

    assert "hip: not loaded: libvendor.so: cannot open" in python("-m", "patchq_engine", "info", cwd=tmp_path).stdout
    generate = ["-m", "patchq_engine", "generate", llama.path, "--prompt=a", "--tokens=2", "--json"]
    with pytest.raises(subprocess.CalledProcessError) as refused:
        python(*generate, cwd=tmp_path)
    assert refused.value.returncode == 3 and re.search(r"libvendor(?s:.*)--device CPU", refused.value.stderr)
    assert json.loads(python(*generate, "--device=CPU", cwd=tmp_path).stdout)["devices"] == ["CPU"]
    shutil.copy(ROOT / "bindings/native/llama-server", tmp_path)
    with pytest.raises(subprocess.CalledProcessError) as refused:
        python("llama-server", "--model", llama.path, cwd=tmp_path)
    assert refused.value.returncode == 3 and re.search(r"libvendor(?s:.*)--device none", refused.value.stderr)
