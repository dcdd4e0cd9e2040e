"""Uploaded files are opened in a process of their own, under a cap on its memory."""

import gzip
import io
import signal
import struct

import numpy as np
import psutil
import pytest

from oodflow import OodflowError
from oodflow.errors import LimitError
from oodflow.inputs.formats.multiframe import EVERY_FRAME
from oodflow.inputs.limits import DEFAULT_LIMITS
from oodflow_service.live.scoring import _FoundImages
from oodflow_service.parsing import pool
from oodflow_service.parsing.messages import ParseRequest
from support.footage import camera, dicom, tiff, video
from support.pictures import NORMAL, npy, scenes


def overstated_video():
    """A few KB, whose index claims 40 million frames."""
    data = bytearray(video(camera(10), bf="0"))
    for box, offset, values in (
        (b"stts", 12, [40_000_000]),
        (b"stsc", 16, [40_000_000]),
        (b"stsz", 8, [1, 40_000_000]),
    ):
        struct.pack_into(f">{len(values)}I", data, data.rindex(box) + offset, *values)
    return bytes(data)


def greedy_array():
    """Its order makes a reader take all of its 900 MB at once."""
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": True, "shape": (900, 1024, 1024, 1)})
    return gzip.compress(file.getvalue())


def test_the_front_end_opens_no_file_itself(server):
    pages = scenes(2)[..., 0]
    files = {"clip.mp4": video(camera(2)), "stack.tif": tiff(*pages), "IM1": dicom(pages)}
    assert [each["verdict"] != "error" for each in server.score(*files.values()).json()["results"]] == [True] * 6
    assert len(server.results(server.submit(files).json()["id"])) == 6

    def decoders(process):
        return [each.path for each in process.memory_maps() if "libavformat" in each.path or "imagecodecs" in each.path]

    assert decoders(server.child("parser"))
    assert decoders(psutil.Process(server.popen.pid)) == []


def test_an_overstated_index_is_a_413_and_an_entry_in_a_batch(server):
    assert server.score(overstated_video()).status_code == 413
    bad, good = server.results(server.submit({"bad.mp4": overstated_video(), "a.png": NORMAL}).json()["id"])
    assert ("over the limit" in bad["error"], good["verdict"]) == (True, "normal")


def test_a_large_video_reaches_the_parser_as_an_open_file(server):
    clip = video(camera(3))
    padded = clip + struct.pack(">I4s", 9 * 2**20, b"free") + bytes(9 * 2**20 - 8)
    job = server.submit({"large.mp4": padded, "small.mp4": clip}, headers={"Idempotency-Key": "large"}).json()["id"]
    scores = [each["score"] for each in server.results(job)]
    assert scores[:3] == pytest.approx(scores[3:], abs=0.01, rel=1e-4)


def test_a_parser_that_is_greedy_frozen_or_killed_costs_only_its_file(monkeypatch):
    started = []
    start = pool.spawn

    def spawn(*arguments):
        process, connection = start(*arguments)
        started.append(process)
        return process, connection

    monkeypatch.setattr(pool, "spawn", spawn)
    parsers = pool.ParserPool(memory_mb=768, timeout=60)
    request = ParseRequest(
        name="a", limits=DEFAULT_LIMITS, sampling=EVERY_FRAME, vectors=False, budget=2**32, over_budget=""
    )

    def count(data):
        found = _FoundImages()
        parsers.parse(request, io.BytesIO(data), found)
        return len(found.uploads)

    with pytest.raises(LimitError, match="OODFLOW_MAX_PARSER_MB"):
        count(greedy_array())
    assert count(npy(scenes(3))) == 3

    started[-1].send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(OodflowError, match="no progress"):
        patch.setattr(parsers, "_timeout", 0.1)
        count(npy(scenes(3)))
    assert count(npy(scenes(3))) == 3

    started[-1].kill()
    started[-1].wait()
    assert count(npy(scenes(3))) == 3
    assert [process.poll() for process in started] == [-signal.SIGKILL] * 3 + [None]
    started[-1].kill()
