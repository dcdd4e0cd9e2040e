import asyncio
import dataclasses
import io
import re
import shutil
import subprocess
import sys
import venv
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image

import oodflow
import oodflow_client
from oodflow_client import AsyncClient, Client, ClientError, JobError, ProblemError, UnreachableError
from support.pictures import NORMAL, STRANGE, assert_same_results, encoded, folder_of, noisy, scenes
from support.processes import ROOT, Cluster, free_port
from support.receiver import Receiver


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("keyed")) as cluster:
        env = {"OODFLOW_API_KEY": "user", "OODFLOW_ADMIN_KEY": "admin", "OODFLOW_GALLERY_SIZE": "4"}
        yield cluster.serve(env=env).wait()


def dicts(results):
    return [result.to_dict() for result in results]


def test_its_results_have_the_librarys_fields_and_both_clients_the_same_methods():
    fields = [*oodflow.Result.model_fields, *oodflow.Result.model_computed_fields]
    assert [field.name for field in dataclasses.fields(oodflow_client.Result)] == fields
    assert {name for name in {*dir(Client)} ^ {*dir(AsyncClient)} if name[0] != "_"} == {"close", "aclose"}


def test_every_form_of_an_image_gets_the_detectors_result(server, detector, tmp_path):
    image = noisy(scenes(1, seed=3)[0], 30)
    (path := tmp_path / "a.png").write_bytes(file := encoded(image))

    def forms():
        return [path, str(path), file, io.BytesIO(file), ("part-7", file), Image.fromarray(image), image]

    async def awaited():
        async with AsyncClient(server.url) as client:
            return await client.score("scenes", forms()), [each async for each in client.batch("scenes", forms())]

    found, (expected,) = Client(server.url).score("scenes", forms(), explain=True), detector.score(image, explain=True)
    for results in (found, *asyncio.run(awaited())):
        assert_same_results(dicts(results), [expected.to_dict()] * len(forms()))
    assert [each.filename for each in found][1:5] == [str(path), "#2", "#3", "part-7"]
    assert {each.verdict for each in found} == {"ood"}
    assert (found.version, found[0].reasons[0].text, found[0].error) == (1, expected.reasons[0].text, None)


def test_a_named_file_that_is_no_image_keeps_its_place(server, tmp_path):
    (tmp_path / "key.pem").write_text("secret")
    inputs = [NORMAL, tmp_path / "key.pem", STRANGE]
    for results in (Client(server.url).score("demo", inputs), list(Client(server.url).batch("demo", inputs))):
        assert [each.verdict for each in results] == ["normal", "error", "ood"]
        assert "not an image" in results[1].error


def assert_the_history_is_searched_and_answered(client):
    start = datetime.now() - timedelta(seconds=5)
    scored = client.score("demo", [("a&b.png", NORMAL), ("c.png", STRANGE), ("d.png", b"?")], source="gate")
    first = client.history(source="gate", since=start, limit=2)
    second = client.history(source="gate", since=start, cursor=first.next)
    assert [(each.filename, each.verdict, each.score) for each in first + second] == [
        (each.filename, each.verdict, each.score) for each in reversed(scored)
    ]
    assert (second.next, first.gaps, first[0].detector) == (None, [], "demo")
    assert first[0].scored_at > start.astimezone()
    assert client.history(source="gate", until=start) == []
    assert [each.verdict for each in client.history(filename="a&*")] == ["normal"]

    (flagged,) = client.history(source="gate", verdict="ood")
    client.answer(flagged, "defect", kind="digit")
    assert client.history(filename="c.png")[0].answer_kind == "digit"
    client.answer(flagged.id, None)
    assert client.history(filename="c.png")[0].answer is None

    assert "deleted" in [each["change"] for each in client.changes(detector="shop")]
    assert client.events(source="nobody") == []
    (gate,) = (each for each in client.sources() if each["name"] == "gate")
    client.retire_source(gate["id"])
    assert [each["name"] for each in client.sources()] == ["door"]


def test_it_covers_every_route_and_the_commands_use_it(keyed, oodflow, tmp_path, monkeypatch):
    client, url = Client(keyed.url, "admin"), ["--url", keyed.url]
    monkeypatch.setenv("OODFLOW_ADMIN_KEY", "admin")
    (folder_of(tmp_path / "photos", scenes(20)) / "notes.txt").write_text("cat")
    np.save("grainy.npy", noisy(scenes(2, seed=1), 12))
    status, printed, notes = oodflow("fit", "photos", "--name", "shop", "--space", "pixel-ae", "--epochs", 1, *url)
    assert (status, printed, "Of 20 images" in notes, "photos/000" in notes) == (0, "shop@1\n", True, True)
    _, printed, notes = oodflow("teach", "shop", "--fine", "grainy.npy", "--no-promote", *url)
    assert (printed, "2 fine images: 2 flagged before, 0 now" in notes) == ("shop@2\n", True)
    assert oodflow("promote", "shop@2", *url)[0] == oodflow("delete", "shop@1", *url)[0] == 0
    assert re.findall(r"shop@\S+ +\S", oodflow("detectors", *url)[1]) == ["shop@2    *"]
    assert "answered 403" in oodflow("delete", "shop", *url, "--api-key", "user")[2]

    job = client.wait(client.submit("demo", [("a.png", NORMAL), ("b.png", STRANGE)]))
    assert [each.ood for each in client.results(job)] == [False, True]
    assert client.results_csv(job).count(b"\n") == 3
    assert client.jobs(limit=1)[0].finished == client.job(job.id).finished == client.cancel(job).finished
    assert job.uploaded == {"names": ["a.png", "b.png"], "files": 2}
    assert [each.verdict for each in client.results(job, alpha=0.9999)] == ["ood", "ood"]
    client.score("demo", STRANGE, source="door")
    assert client.drift("demo").sources["door"].count == 1 and client.flagged("demo")[0].source == "door"
    assert_the_history_is_searched_and_answered(client)
    client.cancel(job, erase=True)
    with pytest.raises(ProblemError, match="404"):
        client.job(job)
    assert client.alive() and client.ready()
    with pytest.raises(JobError, match="takes 10"):
        client.wait(client.fit(NORMAL, name="few", roi=(0, 0, 8, 8), mask=NORMAL))

    client.metrics()
    used = set(re.findall(r'_count\{method="(\w+)",route="(.*?)",status="2', client.metrics()))
    paths = keyed.http.get("/openapi.json").json()["paths"]
    assert {(method.upper(), route) for route, methods in paths.items() for method in methods} <= used


def test_problems_become_exceptions(keyed):
    with pytest.raises(ProblemError) as refused:
        Client(keyed.url, "user").score("nope", NORMAL)
    assert (refused.value.status, "known ones are" in refused.value.detail) == (404, True)
    with pytest.raises(ProblemError, match="401"):
        asyncio.run(AsyncClient(keyed.url).detectors())
    with pytest.raises(UnreachableError):
        Client(f"http://127.0.0.1:{free_port()}").detectors()
    with pytest.raises(ClientError, match="names no detector"):
        Client(keyed.url, "admin").delete("../jobs")

    assert keyed.http.get("/v2/health/ready").is_success
    stranger = keyed.http.post("/v2/models/demo/infer")
    assert (stranger.status_code, list(stranger.json())) == (401, ["error"])


def test_it_waits_as_long_as_it_is_told_to_and_sends_the_same_again(tmp_path):
    (tmp_path / "a.png").write_bytes(NORMAL)
    answers = iter([(429, {"Retry-After": "1"}, b"{}"), (502, {}, b"<html>"), (202, {}, b'{"id": "7"}')])
    with Receiver(lambda _: next(answers, (503, {"Retry-After": "99"}, b'{"detail": "busy"}'))) as receiver:
        assert Client(receiver.url).submit("demo", tmp_path).id == "7"
        with pytest.raises(ProblemError, match="busy") as refused:
            Client(receiver.url, patience=5).detectors()
    times, headers, bodies, _ = zip(*receiver.requests, strict=True)
    assert (times[1] - times[0] >= 1, len(times), refused.value.retry_after) == (True, 4, 99)
    assert len({each["Idempotency-Key"] for each in headers[:3]}) == 1 and all(NORMAL in body for body in bodies[:3])


def test_a_batch_outwaits_a_backlog_but_not_a_broken_server():
    described = b'{"name": "demo", "version": 1, "alpha": 0.01, "spaces": []}'
    answers = iter([(200, {}, described), (200, {}, b'{"jobs": []}'), (429, {}, b"{}"), (429, {}, b"{}")])
    with Receiver(lambda _: next(answers, (503, {}, b"{}"))) as receiver, pytest.raises(ProblemError, match="503"):
        list(Client(receiver.url, patience=0).batch("demo", NORMAL))
    assert [status for *_, status in receiver.requests] == [200, 200, 429, 429, 503]


def test_a_batch_that_was_cut_off_resumes(server, monkeypatch):
    monkeypatch.setattr("oodflow_client.batches._PART_FILES", 2)
    client, images = Client(server.url), [encoded(image) for image in scenes(12, seed=21)]
    before = len(client.jobs(limit=1000))
    next(client.batch("scenes", images))
    assert len(client.jobs(limit=1000)) == before + 4
    assert [each.filename for each in client.batch("scenes", images)] == [f"#{n}" for n in range(12)]
    assert len(client.jobs(limit=1000)) == before + 6


def test_a_batch_passes_over_a_stretch_of_labels(keyed, tmp_path, monkeypatch):
    monkeypatch.setattr("oodflow_client.batches._PART_FILES", 2)
    folder_of(tmp_path / "images", scenes(2))
    (labels := tmp_path / "labels").mkdir()
    for name in "abc":
        (labels / f"{name}.txt").write_text("cat")
    client = Client(keyed.url, "user\n")
    assert len(list(client.batch("demo", tmp_path))) == 2
    with pytest.raises(ClientError, match="holds no images"):
        list(client.batch("demo", labels))
    with pytest.raises(ProblemError, match="calibration images"):
        list(client.batch("demo", tmp_path, alpha=1e-6))


@pytest.mark.slow
def test_it_installs_alone(keyed, tmp_path):
    venv.create(home := tmp_path / "venv")
    install = ["--quiet", "--python", home / "bin/python", "install", shutil.copytree(ROOT / "client", tmp_path / "c")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    program = f"import oodflow_client as o; print(o.Client({keyed.url!r}, 'user').score('demo', {STRANGE!r})[0].ood)"
    assert subprocess.check_output([home / "bin/python", "-I", "-c", program]) == b"True\n"
    assert not [*home.glob("lib/*/site-packages/torch"), *home.glob("lib/*/site-packages/numpy")]
