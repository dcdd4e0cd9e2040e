import base64
import json
from collections import Counter

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from oodflow_service.notify.webhooks import Event, Outbox
from support.pictures import NORMAL, STRANGE, encoded, noisy, scenes
from support.processes import eventually
from support.receiver import Receiver

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def delivered(receiver):
    return [Webhook(SECRET).verify(body, headers) for _, headers, body, status in receiver.requests if status < 300]


def test_a_receiver_that_was_away_gets_every_event_once_and_signed(cluster):
    receiver = Receiver()
    server = cluster.serve(env={"OODFLOW_WEBHOOK_URL": receiver.url, "OODFLOW_WEBHOOK_SECRET": SECRET}).wait()
    with receiver:
        server.http.post("/v1/detectors/demo/score?filename=part-7&source=line", content=STRANGE)
        assert server.score(NORMAL).is_success
        (first,) = eventually(lambda: delivered(receiver))
    assert (first["type"], first["data"]["source"], first["data"]["result"]["filename"]) == (
        "image.flagged",
        "line",
        "part-7",
    )
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(receiver.requests[0][2] + b" ", receiver.requests[0][1])

    for seed in (1, 2):
        assert server.score(*map(encoded, noisy(scenes(30, seed), 10)), source="door").is_success
    server.ended(job := server.submit({"a.png": STRANGE}).json()["id"])
    eventually(lambda: server.metric("oodflow_webhook_waiting_events") == 62)
    with receiver:
        eventually(lambda: server.metric("oodflow_webhook_waiting_events") == 0)
    events = delivered(receiver)
    assert Counter(event["type"] for event in events) == {"image.flagged": 61, "drift.started": 1, "job.finished": 1}
    assert len({headers["webhook-id"] for _, headers, *_ in receiver.requests}) == 63
    last = {event["type"]: event["data"] for event in events}
    assert (last["drift.started"]["source"], last["job.finished"]["summary"]["flagged"]) == ("door", 1)
    assert (last["job.finished"]["id"], list((cluster.store / "notices").iterdir())) == (job, [])

    server.ended(job := server.submit({"a.png": NORMAL}).json()["id"])
    server.kill()
    with receiver:
        server.start()
        assert eventually(lambda: delivered(receiver)[63:])[0]["data"]["id"] == job


def test_a_refused_event_holds_up_no_other_and_a_full_queue_keeps_room_for_alarms():
    refusals = iter([500, 500])

    def answer(body):
        return next(refusals, 204) if json.loads(body)["data"] == {"n": 0} else 204, {}, b""

    with Receiver(answer) as receiver:
        outbox = Outbox(receiver.url, KEY, size=10)
        taken = [outbox.put(Event("image.flagged", f"m{n}", {"n": n}), one_of_many=n < 11) for n in range(13)]
        assert taken == [True] * 9 + [False, False, True, False]
        outbox.start()
        outbox.flush(30)
    assert [event["data"]["n"] for event in delivered(receiver)] == [1, 2, 3, 4, 5, 6, 7, 8, 11, 0]
    first, second, third = (when for when, headers, *_ in receiver.requests if headers["webhook-id"] == "m0")
    assert (second - first >= 0.5, third - second >= 1) == (True, True)


def test_a_receiver_without_a_sound_secret_is_refused(oodflow):
    for secret in ([], ["--webhook-secret", "hunter2"]):
        assert "OODFLOW_WEBHOOK_SECRET" in oodflow("serve", "--webhook-url", "http://127.0.0.1:9", *secret)[2]
