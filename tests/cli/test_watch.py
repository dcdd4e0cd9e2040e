"""Events in a video, and `watch` on a real stream and a real folder."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

import pytest
from PIL import Image

from oodflow import Store
from support.footage import camera, video
from support.pictures import NORMAL, STRANGE, encoded, noisy
from support.processes import OODFLOW, eventually, free_port


class Camera(ThreadingHTTPServer):
    """Motion JPEG over HTTP, as IP cameras send it."""

    def __init__(self, port, frames):
        self.frames, self.on = cycle(encoded(each, "JPEG", quality=100, subsampling=0) for each in frames), True
        super().__init__(("127.0.0.1", port), self.Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self):
        self.on = False
        self.shutdown()
        self.server_close()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n")
            with suppress(ConnectionError):
                while self.server.on:
                    frame = next(self.server.frames)
                    self.wfile.write(
                        b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(frame), frame)
                    )
                    time.sleep(0.002)


def test_a_video_gives_events_and_their_pictures(oodflow, detector, tmp_path):
    frames = camera(80)
    frames[10], frames[20:30], frames[50:] = noisy(frames[10], 40), noisy(frames[20:30], 40), frames[49]
    Path("clip.mkv").write_bytes(video(frames, "matroska", "ffv1"))
    Store().save(detector, "scenes")
    status, printed, _ = oodflow("score", "scenes", "clip.mkv", "--events", "--save", "kept")
    events = [json.loads(line) for line in printed.splitlines()]
    found = [(each["kind"], each["start"], each["end"], each["frames"]) for each in events]
    assert (status, found) == (0, [("flagged", 2.0, 2.9, 10), ("frozen", 5.0, 7.9, 30)])
    assert 2 <= events[0]["worst"]["time"] < 3
    assert Image.open(events[0]["picture"]).size == (256, 256)

    Path("notes.txt").write_text("x")
    _, printed, notes = oodflow("score", "scenes", ".", "--fps", 1, "--format", "csv", "--list-skipped")
    assert (printed.count("./clip.mkv#"), "skipped: ./notes.txt" in notes) == (8, True)


@pytest.mark.slow
@pytest.mark.parametrize("remote", [False, True])
def test_a_frame_is_named_and_a_video_is_cut(oodflow, server, remote):
    Path("clip.mp4").write_bytes(video(camera(20)))
    where = ["--url", server.url] if remote else []
    _, printed, _ = oodflow(
        "score", "demo", "clip.mp4", "clip.mp4#2", "--start", 1.7, "--end", 1.9, "--format", "jsonl", *where
    )
    assert [json.loads(line)["filename"] for line in printed.splitlines()] == [f"clip.mp4#{n}" for n in (17, 18, 2)]


def test_a_stream_that_is_cut_and_restarted(cluster, detector):
    Store(cluster.store).save(detector, "scenes")
    first = Camera(port := free_port(), camera(50))
    watch = cluster.run(
        *OODFLOW,
        "watch",
        "scenes",
        f"http://me:secret@127.0.0.1:{port}/user=me&pwd=secret?a=b@secret",
        "--save",
        cluster.folder / "kept",
    )
    eventually(lambda: len(watch.log_lines()) > 20)
    first.cut()
    eventually(lambda: "No frames from" in watch.log.read_text())
    second = Camera(port, noisy(camera(50), 40))
    eventually(lambda: watch.log_lines()[-1].get("event"))
    watch.popen.terminate()
    assert watch.popen.wait(30) == 0
    second.cut()

    *frames, event = watch.log_lines()
    assert (event["kind"], event["frames"] >= 3, Path(event["picture"]).exists()) == ("flagged", True, True)
    assert not any(each["ood"] for each in frames[:20])
    skipped, last = sum(each["skipped"] for each in frames), int(frames[-1]["filename"].rpartition("#")[2])
    assert 0 < skipped == last + 1 - len(frames)
    assert "secret" not in watch.log.read_text()


def test_a_folders_files_are_scored_once_when_complete_on_a_server(server, cluster):
    (folder := cluster.folder / "in").mkdir()
    (folder / "old.png").write_bytes(NORMAL)
    watch = cluster.run(*OODFLOW, "watch", "demo", folder, "--url", server.url, "--source", "inbox", "--persist", 1)
    with (folder / "slow.png").open("wb", buffering=0) as slow:
        eventually(watch.log_lines)
        slow.write(STRANGE[:99])
        (folder / "next.png.part").write_bytes(NORMAL)
        (folder / "quick.png").write_bytes(NORMAL)
        eventually(lambda: len(watch.log_lines()) == 2)
        slow.write(STRANGE[99:])
    eventually(lambda: len(watch.log_lines()) == 3)
    watch.popen.terminate()
    assert watch.popen.wait(30) == 0
    *files, event = watch.log_lines()
    found = [(Path(each["filename"]).name, each["ood"]) for each in files]
    assert (found, event["frames"]) == ([("old.png", False), ("quick.png", False), ("slow.png", True)], 1)
    assert {(each["detector"], each["version"]) for each in files} == {("demo", 1)}
    recorded = server.http.get("/v1/results?source=inbox").json()["results"]
    assert [each["filename"] for each in recorded] == ["slow.png", "quick.png", "old.png"]
    assert "inbox" in server.http.get("/v1/detectors/demo/drift").json()["sources"]


def test_watch_announces_an_event_when_it_opens(cluster):
    folder = cluster.folder / "in"
    folder.mkdir()
    for name in "abc":
        (folder / f"{name}.png").write_bytes(STRANGE)
    watch = cluster.run(*OODFLOW, "watch", "demo", folder, "--events")
    (opened,) = eventually(watch.log_lines)
    assert (opened["open"], opened["counts"], opened["worst"]["detector"]) == (True, {"flagged": 3}, "demo")
    watch.popen.terminate()
    assert watch.popen.wait(30) == 0
    assert watch.log_lines() == [opened, opened | {"open": False}]
