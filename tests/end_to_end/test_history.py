"""Real front ends with a real database, receiver and broker, each of which goes away in its turn."""

import base64
import json
import subprocess
from collections import Counter
from urllib.parse import quote

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from standardwebhooks import Webhook, WebhookVerificationError

from support import kills
from support.certificates import self_signed
from support.databases import Postgres, mosquitto
from support.pictures import NORMAL, STRANGE, encoded, noisy, scenes
from support.processes import Cluster, eventually, free_port, program
from support.receiver import Receiver

pytestmark = pytest.mark.slow
SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """One worker behind Redis, so that a front end starts quickly."""
    with Cluster(tmp_path_factory.mktemp("history")) as cluster:
        cluster.redis()
        cluster.worker()
        yield cluster


@pytest.fixture
def serve(workers, cluster, tmp_path):
    """Starts a front end on that worker, with an empty history."""
    cluster.env = workers.env | {"OODFLOW_DATABASE_URL": f"sqlite:///{tmp_path}/history.sqlite"}

    def start(*flags, receiver=None):
        hook = ["--webhook-url", receiver.url, "--webhook-secret", SECRET] if receiver else []
        return cluster.serve(*flags, *hook).wait()

    return start


@pytest.fixture(scope="module")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


def delivered(receiver):
    return [Webhook(SECRET).verify(body, headers) for _, headers, body, status in receiver.requests if status < 300]


def subscribe(broker):
    messages = []
    subscribed = []
    client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
    client.on_message = lambda _, __, message: messages.append((message.topic, json.loads(message.payload)))
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#", 1)
    client.loop_start()
    eventually(lambda: subscribed)
    return messages


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_kills_under_load_lose_no_verdict_or_flag_older_than_a_second(serve, postgres, database):
    flags = ["--database-url", postgres.new_database()] if database == "postgresql" else []
    with Receiver() as receiver:
        server = serve(*flags, receiver=receiver)
        clients = kills.Clients(server)
        for _ in range(2):
            clients.score_until_killed(clients=4, seconds=2)
            server.start()
            server.wait()
        found = kills.recorded(server)
        eventually(lambda: "oodflow_webhook_waiting_events 0.0" in server.http.get("/metrics").text)
    assert set(clients.promised.values()) == {"normal", "ood"}
    assert ([each for each in clients.promised.items() if each not in found], set(found.values())) == ([], {1})
    received = kills.flags_received(receiver)
    assert received.keys() == {name for name, verdict in found if verdict == "ood"}
    assert {len(ids) for ids in received.values()} == {1}


def test_scoring_goes_on_without_postgresql_and_two_front_ends_then_share_it(serve, postgres, oodflow):
    url = postgres.new_database()
    postgres.stop()
    try:
        first = serve("--database-url", url, "--max-unwritten-results", 3)
        assert [first.score(NORMAL, source="door").status_code for _ in range(5)] == [200] * 5
        assert first.http.get("/v1/results").status_code == 503
        assert first.metric("oodflow_history_lost_results_total") == 2 > 0 < first.metric("oodflow_history_delay")
    finally:
        postgres.start()
    second = serve("--database-url", url)
    (gap,) = eventually(lambda: second.http.get("/v1/results").json().get("gaps"))
    assert gap["results"] == 2

    postgres.stop()
    postgres.start()
    for server in (first, second, first):
        assert server.score(STRANGE, source="door").is_success
    assert second.score(b"not an image", source="door").status_code == 422
    eventually(lambda: len(first.http.get("/v1/results").json().get("results", [])) == 7)
    (event,) = first.http.get("/v1/events").json()["events"]
    assert (event["kind"], event["frames"]) == ("flagged", 3)
    assert "hunter2" not in first.log.read_text()

    status, printed, notes = oodflow("history", "--database-url", url, "--verdict", "error")
    assert (status, len(printed.splitlines()), "A gap: 2 results" in notes) == (0, 2, True)


def test_a_receiver_that_was_away_gets_every_event_once_and_signed_after_a_kill(serve, workers):
    receiver = Receiver()
    server = serve(receiver=receiver)
    with receiver:
        server.http.post("/v1/detectors/demo/score?filename=part-7&source=line", content=STRANGE)
        assert server.score(NORMAL).is_success
        (first,) = eventually(lambda: delivered(receiver))
        eventually(lambda: "oodflow_webhook_waiting_events 0.0" in server.http.get("/metrics").text)
    result = first["data"]["result"]
    assert (first["type"], first["data"]["source"]) == ("image.flagged", "line")
    assert (result["filename"], result["verdict"]) == ("part-7", "ood")
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(receiver.requests[0][2] + b" ", receiver.requests[0][1])

    assert server.score(*map(encoded, noisy(scenes(60, 1), 10)), source="door").is_success
    job = server.submit({"a.png": STRANGE}).json()["id"]
    eventually(lambda: server.job(job).get("finished") and not list((workers.store / "notices").iterdir()))
    eventually(lambda: "drift" in {each["kind"] for each in server.http.get("/v1/events").json()["events"]})
    server.kill()
    with receiver:
        server.start()
        eventually(lambda: "oodflow_webhook_waiting_events 0.0" in server.http.get("/metrics").text)
    # On a slow machine the sources may have fallen silent meanwhile, which ends their events.
    events = [
        each for each in delivered(receiver) if "ended" not in each["type"] and each["data"].get("kind") != "silent"
    ]
    expected = {"image.flagged": 61, "event.started": 1, "drift.started": 1, "job.finished": 1}
    assert (Counter(each["type"] for each in events), len({each["id"] for each in events})) == (expected, 64)
    last = {each["type"]: each["data"] for each in events}
    assert (last["drift.started"]["source"], last["event.started"]["frames"]) == ("door", 3)
    assert (last["job.finished"]["id"], last["job.finished"]["summary"]["flagged"]) == (job, 1)


def test_mqtt_carries_verdicts_at_once_and_events_through_an_outage(serve, cluster):
    broker = mosquitto(cluster)
    messages = subscribe(broker)
    flags = ["--mqtt-url", f"mqtt://127.0.0.1:{broker.port}/plant/2", "--mqtt-verdicts", "--webhook-events", "flagged"]
    server = serve(*flags)
    eventually(lambda: "connected to the MQTT broker" in server.log.read_text())
    server.score(NORMAL, STRANGE, b"junk", source="Tür/#1+")
    eventually(lambda: len(messages) == 4)
    assert sorted((topic, each["data"]["result"]["verdict"]) for topic, each in messages) == [
        ("plant/2/image.flagged/demo/Tür%2F%231%2B", "ood"),
        *[("plant/2/image.scored/demo/Tür%2F%231%2B", verdict) for verdict in ("error", "normal", "ood")],
    ]
    eventually(lambda: "oodflow_mqtt_waiting_events 0.0" in server.http.get("/metrics").text)

    broker.kill()
    eventually(lambda: "broker cannot be reached" in server.log.read_text())
    assert server.score(STRANGE).is_success
    eventually(lambda: server.metric("oodflow_mqtt_waiting_events") == 1)
    assert server.metric('oodflow_mqtt_events_total{outcome="dropped",type="image.scored"}') == 1
    server.kill()
    broker.start()
    eventually(lambda: broker.log.read_text().count("running") == 2)
    messages = subscribe(broker)
    server.start()
    assert eventually(lambda: messages)[0][0] == "plant/2/image.flagged/demo/(unnamed)"


def test_mqtt_over_tls_needs_a_trusted_certificate_and_the_password(serve, cluster):
    pem = cluster.folder / "broker.pem"
    passwords = cluster.folder / "passwords"
    password = "Pear@2031?/#"
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", passwords, "line", password], check=True)
    port = free_port()
    guarded = [f"certfile {pem}", f"keyfile {self_signed(pem)}", f"password_file {passwords}"]
    messages = subscribe(mosquitto(cluster, f"listener {port} 127.0.0.1", *guarded))

    def log_of(given, awaited):
        url = f"mqtts://line:{quote(given, safe='')}@127.0.0.1:{port}"
        server = serve("--mqtt-url", url, "--mqtt-verdicts")
        eventually(lambda: awaited in server.log.read_text())
        assert server.score(NORMAL, source=awaited).is_success
        return server.log.read_text()

    logs = log_of(password, "certificate")
    cluster.env["SSL_CERT_FILE"] = str(pem)
    logs += log_of("Pear", "refuses the connection")
    logs += log_of(password, "connected to")
    assert [topic for topic, _ in eventually(lambda: messages)] == ["oodflow/image.scored/demo/connected to"]
    assert "Pear" not in logs
