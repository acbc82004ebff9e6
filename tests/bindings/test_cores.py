"""The default number of threads counts a container's CPU quota."""

import pytest

from patchq_engine import Context, _cores
from patchq_engine.raw import lib

V1 = "4:memory:/a\n3:cpu,cpuacct:/docker/1f\n0::/\n"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/a:b\n", {"pod/cpu.max": "300000 100000\n", "pod/a:b/cpu.max": "800000 100000\n"}, 3),
        ("0::/pod/a\n", {"pod/b/cpu.max": "100000 100000\n"}, None),
        (V1, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        (V1, {"cpu/docker/1f/cpu.cfs_quota_us": "-1\n", "cpu/docker/1f/cpu.cfs_period_us": "100000\n"}, None),
        (None, {}, None),
    ],
)
def test_the_quota(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _cores.cpu_quota(tmp_path) == expected


def test_a_context_keeps_to_it(llama, monkeypatch):
    monkeypatch.setattr(_cores, "cpu_quota", lambda: 1)
    default, asked = Context(llama), Context(llama, n_threads=2)
    assert (lib.llama_n_threads(default.raw), lib.llama_n_threads(asked.raw)) == (1, 2)
