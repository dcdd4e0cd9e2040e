"""The outbox and its sender, against a real receiver that misbehaves."""

import base64
import json
import socket
import threading
import time
from contextlib import suppress
from email.utils import formatdate

import pytest

from oodflow_service.history import times
from oodflow_service.history.database import Database
from oodflow_service.notify.messages import Message
from oodflow_service.notify.outbox import Outbox
from oodflow_service.notify.sender import Sender
from oodflow_service.notify.webhooks import WebhookTransport
from oodflow_service.settings import ServiceSettings
from support.processes import eventually
from support.receiver import Receiver

KEY = bytes(range(32))
TAKEN = (204, {}, b"")


class Post:
    """An outbox with numbered messages, and the senders that a test starts on it."""

    def __init__(self, folder):
        self.database = Database(None, str(folder))
        secret = base64.b64encode(KEY).decode()
        settings = ServiceSettings(webhook_url="http://127.0.0.1:9", webhook_secret=secret, webhook_queue_size=10)
        self.outbox = Outbox(settings, self.database)
        self.senders = []

    def put(self, numbers, type="image.flagged"):
        with self.database.writing() as connection:
            self.outbox.put(connection, [Message(type, {"n": n}, times.now(), f"m{n}") for n in numbers])

    def send_to(self, receiver):
        self.senders.append(Sender(self.database, "webhook", WebhookTransport(receiver.url, KEY)))
        self.senders[-1].start()
        return self.senders[-1]

    def wait_until_empty(self):
        eventually(lambda: not self.outbox.waiting("webhook"))


@pytest.fixture
def post(tmp_path):
    made = Post(tmp_path)
    yield made
    for sender in made.senders:
        sender.close(5)


def number(body):
    return json.loads(body)["data"]["n"]


def taken(receiver):
    return [number(body) for _, _, body, status in receiver.requests if status < 300]


def test_a_refused_event_holds_up_no_other_and_a_full_outbox_keeps_room_for_alarms(post):
    refusals = iter([500, 500])
    with Receiver(lambda body: (next(refusals, 204) if number(body) == 0 else 204, {}, b"")) as receiver:
        post.put(range(11))
        post.put([11, 12], "drift.started")
        post.send_to(receiver)
        post.wait_until_empty()
    assert taken(receiver) == [1, 2, 3, 4, 5, 6, 7, 8, 11, 0]
    first, second, third = (when for when, headers, *_ in receiver.requests if headers["webhook-id"] == "m0")
    assert (second - first >= 0.49, third - second >= 0.99) == (True, True)


def test_events_that_the_receiver_stalls_on_or_drops_hold_up_no_other(post):
    mended = threading.Event()

    def answer(body):
        if number(body) == 0:
            mended.wait()
        if number(body) == 1 and not mended.is_set():
            raise ConnectionAbortedError  # so the connection is closed with no answer
        return TAKEN

    with Receiver(answer) as receiver:
        post.put(range(5))
        post.send_to(receiver)
        eventually(lambda: sorted(taken(receiver)) == [2, 3, 4])
        mended.set()
        post.wait_until_empty()
    assert set(taken(receiver)) == {0, 1, 2, 3, 4}


def test_429_makes_all_events_wait_for_retry_after_also_at_another_front_end(post):
    answers = iter([(429, {"Retry-After": "2"}, b"")])
    with Receiver(lambda body: next(answers, TAKEN)) as receiver:
        post.put(range(3))
        first = post.send_to(receiver)
        eventually(lambda: receiver.requests)
        first.close(30)
        post.send_to(receiver)
        post.wait_until_empty()
    refused, following, *_ = (when for when, *_ in receiver.requests)
    assert (following - refused >= 1.99, sorted(taken(receiver))) == (True, [0, 1, 2])


def test_410_stops_the_posts_and_loses_no_event(post):
    with Receiver(lambda body: (410, {}, b"")) as receiver:
        post.put(range(3))
        sender = post.send_to(receiver)
        eventually(lambda: sender._gone)
        time.sleep(1)
        assert (len(receiver.requests), post.outbox.waiting("webhook")) == (1, 3)
        sender.close(30)
        receiver.answer = lambda body: TAKEN
        post.send_to(receiver)
        post.wait_until_empty()
    assert taken(receiver) == [0, 1, 2]


def test_retry_after_may_be_a_date_or_nonsense():
    with Receiver() as receiver:
        transport = WebhookTransport(receiver.url, KEY)
        outcomes = []
        for header in (formatdate(time.time() + 1000, usegmt=True), "soon", "9" * 400):
            receiver.answer = lambda body, header=header: (503, {"Retry-After": header}, b"")
            outcome = transport.send("m", "{}").result()
            outcomes.append((outcome.kind, outcome.retry_after))
    assert outcomes == [("throttled", pytest.approx(1000, abs=100)), ("refused", None), ("throttled", 3600)]


def test_a_receiver_that_trickles_its_answer_is_cut_off():
    def trickle():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while True:
                connection.sendall(b"a")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        transport = WebhookTransport(f"http://127.0.0.1:{listener.getsockname()[1]}", KEY, post_seconds=0.5)
        outcome = transport.send("m", "{}").result(60)
    assert (outcome.kind, "TimeoutError" in outcome.cause) == ("refused", True)


def test_an_event_is_given_up_after_a_day(post, monkeypatch):
    post.put([0])
    now = times.now()
    for hours, left in ((23, 1), (25, 0)):
        monkeypatch.setattr(times, "now", lambda hours=hours: now + 3600 * hours)
        post.outbox.expire()
        assert post.outbox.waiting("webhook") == left


def test_a_receiver_without_a_sound_secret_is_refused(oodflow):
    for secret in ([], ["--webhook-secret", "hunter2"]):
        assert "OODFLOW_WEBHOOK_SECRET" in oodflow("serve", "--webhook-url", "http://127.0.0.1:9", *secret)[2]
