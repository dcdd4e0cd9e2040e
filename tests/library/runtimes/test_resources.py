"""Memory, processors and process-wide state: what the library takes, and what it leaves to its host."""

import subprocess
import sys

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


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("CUDA error: out of memory", "the GPU ran out"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "the GPU ran out"),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "the GPU ran out"),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes", "the process ran out"),
    ],
)
def test_each_way_to_say_that_memory_ran_out_is_recognised(message, words):
    with pytest.raises(OutOfMemoryError, match=words), devices.naming_memory():
        raise RuntimeError(message)


def test_exact_arithmetic_holds_on_its_own_thread_and_leaves_the_flags_of_the_process_alone(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    left, right = torch.randn(2, 64, 64, generator=torch.Generator().manual_seed(0))
    torch.set_float32_matmul_precision("medium")
    try:
        with exact_arithmetic(torch.device("cpu")):
            assert torch.equal(left @ right, (left.double() @ right.double()).float())
            assert torch.backends.cudnn.benchmark is True
            assert torch.backends.cuda.matmul.fp32_precision == "tf32"
            assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.set_float32_matmul_precision("highest")
