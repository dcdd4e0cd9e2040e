"""Memory, processors and process-wide state: what the library takes, and what it leaves to its host."""

import subprocess
import sys
import threading

import pytest
import torch

from oodflow.errors import OutOfMemoryError, UnavailableError
from oodflow.runtimes import devices, resource_limits
from oodflow.runtimes.arithmetic import exact_arithmetic
from support.pictures import huge_png

MEASURE = """
import sys
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
from oodflow.inputs.decode import decode
decode(sys.stdin.buffer.read())
print(Image.MAX_IMAGE_PIXELS == limit, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024)
"""


@pytest.fixture
def forgetful():
    cached = (resource_limits.cores, resource_limits.memory_bytes, devices._best_device, devices._fault_of)
    yield [each.cache_clear() for each in cached]
    [each.cache_clear() for each in cached]


def test_a_huge_picture_takes_under_twice_its_size_and_pillow_keeps_its_limit():
    kept, peak = subprocess.check_output([sys.executable, "-c", MEASURE], input=huge_png(11_000, colour=True)).split()
    assert (kept, int(peak) < 2 * 3 * 11_000**2) == (b"True", True)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slice/unit",
            {
                "slice/cpu.max": "150000 100000",
                "slice/unit/cpu.max": "max 100000",
                "slice/memory.max": "max",
                "slice/unit/memory.max": str(2**30),
                "slice/unit/memory.events": "oom 9\noom_kill 3",
            },
        ),
        (
            "2:cpu,cpuacct:/docker/a\n1:memory:/docker/a",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "150000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": str(2**30),
                "memory/memory.oom_control": "under_oom 0\noom_kill 3",
            },
        ),
    ],
)
def test_limits_come_from_either_version_of_control_groups(tmp_path, monkeypatch, forgetful, membership, files):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resource_limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(resource_limits, "_MEMBERSHIP", tmp_path / "own")
    assert (resource_limits.cores(), resource_limits.memory_bytes(), resource_limits.memory_kills()) == (1.5, 2**30, 3)
    assert devices.batch_scale(torch.device("cpu")) == 1 / 16


def test_batches_halve_when_the_processors_memory_runs_out():
    def work(rows, most):
        return torch.empty(2**60 if len(rows) > most else 1)

    assert [count for count, _ in devices.in_batches(lambda r: work(r, 2), range(5), 8, torch.device("cpu"))] == [
        2,
        2,
        1,
    ]
    with pytest.raises(OutOfMemoryError):
        list(devices.in_batches(lambda rows: work(rows, 0), range(5), 8, torch.device("cpu")))


def test_a_gpu_that_cannot_run_a_kernel_is_not_used(monkeypatch, forgetful, caplog):
    def fail(*_, **__):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    assert (devices.choose_device("auto").type, "no kernel image" in caplog.text) == ("cpu", True)
    with pytest.raises(UnavailableError, match="no kernel image"):
        devices.choose_device("cuda:0")


def test_arithmetic_stays_exact_until_the_last_thread_has_finished(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    inside, done = threading.Event(), threading.Event()

    def first():
        with exact_arithmetic():
            inside.set()
            done.wait()

    (thread := threading.Thread(target=first)).start()
    inside.wait()
    with exact_arithmetic():
        done.set()
        thread.join()
        assert torch.backends.cudnn.benchmark is False
    assert torch.backends.cudnn.benchmark is True
