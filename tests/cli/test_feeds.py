"""The live sources of `watch`, read in this process from servers and folders that the tests make."""

import os
import ssl
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from oodflow.errors import InputError
from oodflow.inputs.decode import decode
from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.inputs.limits import DEFAULT_LIMITS
from oodflow.inputs.sources import urls
from oodflow.inputs.view import WHOLE
from oodflow_cli.feeds import folder as folder_feed
from oodflow_cli.feeds.stream import Pacer, Stream
from support.certificates import self_signed
from support.footage import counting, video
from support.pictures import NORMAL
from support.processes import eventually, free_port


@pytest.fixture
def follow():
    """Reads a feed in a thread until the test ends. Takes a function from the stop event to the feed."""
    stopping = threading.Event()
    threads = []

    def start(make):
        arrivals = []
        feed = make(stopping)
        threads.append(threading.Thread(target=lambda: [arrivals.append(each) for each in feed]))
        threads[-1].start()
        return arrivals

    yield start
    stopping.set()
    for thread in threads:
        thread.join()


@pytest.fixture
def notes(monkeypatch):
    said = []
    monkeypatch.setattr("oodflow_cli.feeds.stream.note", said.append)
    return said


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path != "/moved/live":
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", "/live.m3u8")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path):
    """Starts a server of `tmp_path`, which has three segments of HLS. With `tls`, it has a certificate of its own."""
    for number, frames in enumerate(np.split(np.array(counting(15)), 3)):
        (tmp_path / f"{number}.ts").write_bytes(video(frames, "mpegts", times=1 + (5 * number + np.arange(5)) / 10))
    servers = []

    def start(tls=False):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
        server.asked = []
        server.handle_error = lambda *_: None
        pem = tmp_path / f"{server.server_port}.pem"
        if tls:
            key = self_signed(pem)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        servers.append(server)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        return SimpleNamespace(url=url, pem=pem, asked=server.asked)

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def write_playlist(folder, host=""):
    segments = "".join(f"#EXTINF:0.5,\n{host}{number}.ts\n" for number in range(3))
    (folder / "live.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{segments}#EXT-X-ENDLIST\n")


def number_in(arrival):
    return round((decode(arrival.item.read()).overview.mean() - 20) / 5)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://admin:Pear2031@cam:554/live/Pear2031?key=Pear2031", "rtsp://cam:554"),
        ("rtsp://admin:Pe@r2031@[::1]/live", "rtsp://[::1]"),
        ("rtsp://admin:Pear2031?@cam/live", "rtsp://(hidden)"),
        ("rtsp://admin:2031/Pear@cam/live", "rtsp://(hidden)"),
        ("rtsp://admin:x@Pear#2031@cam/live", "rtsp://(hidden)"),
        ("rtsp://admin:Pear2031", "rtsp://(hidden)"),
        ("admin:Pear2031@cam/live", "url://(hidden)"),
    ],
)
def test_only_a_host_that_is_surely_one_is_named(url, name):
    assert (urls.is_url(url), urls.without_secrets(url)) == (True, name)


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("watch demo rtsp://admin:Pear2031?@127.0.0.1/live", "%3F"),
        ("watch demo rtsp://admin:Pear/2031@127.0.0.1/live", "%2F"),
        ("watch demo rtsp:/admin:Pear2031@127.0.0.1/live", "must start with"),
        ("watch demo admin:Pear2031@127.0.0.1/live", "must start with"),
        ("watch demo 127.0.0.1/live?key=Pear2031", "no such folder"),
        ("watch demo . rtsp://admin:Pear2031@127.0.0.1/live", "extra argument"),
        ("watch rtsp://admin:Pear2031@127.0.0.1/live .", "not a detector"),
        ("score demo rtsp://127.0.0.1/Pear2031", "oodflow watch"),
    ],
)
def test_no_mistake_prints_a_password(oodflow, command, remedy):
    status, printed, errors = oodflow(*command.split())
    assert status and remedy in errors
    assert "Pear" not in printed + errors and "2031" not in printed + errors


def test_a_stream_that_fails_is_reported_without_its_secrets(follow, notes):
    follow(partial(Stream, f"http://127.0.0.1:{free_port()}/Pear@2031", DEFAULT_LIMITS))
    eventually(lambda: notes)
    assert "Connection refused" in notes[0] and "%40" in notes[0] and "Pear" not in notes[0]


@pytest.mark.parametrize("path", ["/0.ts", "/live.m3u8", "/moved/live"])
def test_a_certificate_is_verified(follow, notes, serve, tmp_path, path):
    write_playlist(tmp_path)
    server = serve(tls=True)
    refused = follow(partial(Stream, server.url + path, DEFAULT_LIMITS))
    eventually(lambda: notes)
    assert ("--ca-file" in notes[0], server.asked) == (True, [])
    for options in ({"ca_file": server.pem}, {"verify_tls": False}):
        arrivals = follow(partial(Stream, server.url + path, DEFAULT_LIMITS, **options))
        eventually(partial(len, arrivals))
    assert not refused


def test_the_certificate_for_a_segment_is_verified_too(follow, notes, serve, tmp_path):
    trusted = serve(tls=True)
    stranger = serve(tls=True)
    write_playlist(tmp_path, f"{stranger.url}/")
    arrivals = follow(partial(Stream, f"{trusted.url}/live.m3u8", DEFAULT_LIMITS, ca_file=trusted.pem))
    eventually(lambda: notes)
    assert ("CERTIFICATE_VERIFY_FAILED" in notes[0], stranger.asked, arrivals) == (True, [], [])
    with pytest.raises(InputError, match="PEM"):
        Stream(trusted.url, DEFAULT_LIMITS, threading.Event(), ca_file=tmp_path / "0.ts")


def test_each_frame_of_hls_is_held_until_its_time(follow, notes, serve, tmp_path, monkeypatch):
    times = []
    monkeypatch.setattr(Pacer, "delay", lambda _, frame_time, now: times.append(frame_time) or 0)
    write_playlist(tmp_path)
    follow(partial(Stream, f"{serve().url}/live.m3u8", DEFAULT_LIMITS))
    eventually(lambda: notes)
    assert np.diff(times[:15]) == pytest.approx([0.1] * 14)


def test_pacing_follows_the_frames_times_and_starts_afresh_after_a_stall_or_a_jump():
    pacer = Pacer()
    moments = [(50, 0), (50.1, 0), (50.2, 0.1), (50.3, 9), (50.4, 9), (900, 9.1), (900.1, 9.1), (3, 9.2)]
    assert [pacer.delay(*moment) for moment in moments] == pytest.approx([0, 0.1, 0.1, 0, 0.1, 0, 0.1, 0])


def test_a_file_is_played_from_start_to_end(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(video(counting(30)))
    span = FrameSampling(start=2, end=2.3)
    arrivals = list(Stream(str(tmp_path / "clip.mp4"), DEFAULT_LIMITS, threading.Event(), span))
    assert number_in(arrivals[-1]) == 22
    assert sum(1 + each.skipped for each in arrivals) == 3


@pytest.mark.parametrize("events", [True, False])
def test_a_folder_follows_links_by_events_alone_or_by_listings_alone(follow, tmp_path, monkeypatch, events):
    monkeypatch.setattr(folder_feed, "_SETTLED_SECONDS", 0)
    if events:
        monkeypatch.setattr(folder_feed, "_LEAST_LISTING_SECONDS", 3600)
    else:
        monkeypatch.setattr(folder_feed, "_LISTING_SHARE", 1)
        monkeypatch.setattr(folder_feed, "_LEAST_LISTING_SECONDS", 0)
        monkeypatch.setattr("watchfiles.watch", lambda *_, **__: os.listdir(tmp_path / "a share that sends none"))
    monkeypatch.chdir(tmp_path)
    for name in ("in", "early", "late", "moved"):
        Path(name).mkdir()
    Path("in/early").symlink_to("../early")
    Path("in/loop").symlink_to(".")
    Path("early/old.png").write_bytes(NORMAL)
    arrivals = follow(partial(folder_feed.Folder, "in", DEFAULT_LIMITS, WHOLE))
    eventually(lambda: len(arrivals) == 1)
    Path("early/new.png").write_bytes(NORMAL)
    eventually(lambda: len(arrivals) == 2)
    Path("moved/1.png").write_bytes(NORMAL)
    Path("moved").rename("in/moved")
    eventually(lambda: len(arrivals) == 3)
    Path("late/1.png").write_bytes(NORMAL)
    Path("in/late").symlink_to("../late")
    eventually(lambda: len(arrivals) == 4)
    Path("late/2.png").write_bytes(NORMAL)
    eventually(lambda: len(arrivals) == 5)
    names = ["early/old.png", "early/new.png", "moved/1.png", "late/1.png", "late/2.png"]
    assert [each.item.name for each in arrivals] == [f"in/{name}" for name in names]
