import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest

from support.pictures import NORMAL, assert_same_results, folder_of, scenes, zipped
from support.processes import free_port


def test_from_a_folder_to_a_csv(oodflow, tmp_path):
    (folder_of(tmp_path / "photos", scenes(80)) / "Thumbs.db").write_bytes(b"x")
    status, printed, notes = oodflow("fit", "photos", "--name", "shop", "--space", "pixel-ae", "--epochs", 1)
    assert (status, printed) == (0, "shop@1\n")
    assert all(words in notes for words in ("smallest alpha", "1 files that are not images", "strangest"))

    np.save("more.npy", scenes(100, seed=1))
    _, printed, notes = oodflow("calibrate", "shop", "photos", "more.npy", "--no-promote")
    assert (printed, "Of 180 images: 100 for calibration, 80 already fitted on." in notes) == ("shop@2\n", True)
    assert "shop@1    *" in oodflow("detectors")[1]
    assert oodflow("promote", "shop@2")[0] == oodflow("delete", "shop@1")[0] == 0
    assert "shop@2    *" in oodflow("detectors")[1]

    (tmp_path / "photos" / "cut.png").write_bytes(NORMAL[:80])
    assert oodflow("score", "shop", "photos", "--output", "out.csv")[:2] == (0, "")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["filename"], "truncated" in rows[-1]["error"]) == (81, "photos/00000.png", True)


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("fit", "Missing argument"),
        ("frobnicate", "--help"),
        ("fit absent --name x", "absent: no such file"),
        ("fit a.png --name x", "takes 10"),
        ("fit a.png --name demo", "another name"),
        ("fit a.png --name x --space vgg", "use pixel-ae"),
        ("fit a.png --name x --seed -1", "seed must be"),
        ("fit a.png --name x --store a.png", "a.png"),
        ("fit a.png --name x --width 16", "for the paper recipe"),
        ("fit a.png --name x --recipe slow", "--recipe"),
        ("sample demo --output a.jpg", "end its name with .png"),
        ("measure shuffle demo a.png", "a set needs 4"),
        ("score nope a.png", "known ones are demo"),
        ("score demo a.png --alpha 7", "between 0 and 1"),
        ("score demo a.png --device tpu", "auto, cpu or cuda"),
        ("score demo a.png --device cuda:99", "use cpu"),
        ("score demo a.png --output no/where.csv", "folder that exists"),
        ("score demo empty", "no images"),
        ("score demo a.png --url localhost", "http://HOST"),
        ("score demo a.png --url http://127.0.0.1:{port}", "check --url"),
        ("detectors --store nonsense://x", "neither a folder"),
        ("delete demo", "ships with oodflow"),
        ("serve --port many", "--port (OODFLOW_PORT)"),
        ("worker", "needs --redis-url"),
        ("worker --redis-url localhost", "redis://HOST"),
        ("worker --redis-url redis://127.0.0.1:{port}", "check that it runs"),
    ],
)
def test_a_mistake_gets_one_line(oodflow, tmp_path, command, remedy):
    (tmp_path / "a.png").write_bytes(NORMAL)
    (tmp_path / "empty").mkdir()
    status, printed, errors = oodflow(*command.format(port=free_port()).split())
    assert (status != 0, printed, errors.count("\n")) == (True, "", 1)
    assert remedy in errors


def test_a_failed_run_spares_the_old_output(oodflow, tmp_path):
    (tmp_path / "out.csv").write_text("precious")
    (tmp_path / "a.zip").write_bytes(zipped({"a.png": NORMAL})[:-30])
    assert oodflow("score", "demo", "a.zip", "--output", "out.csv")[0] == 1
    assert (tmp_path / "out.csv").read_text() == "precious"


def test_scoring_on_a_server_merges_its_jobs_and_resumes(oodflow, server, tmp_path, monkeypatch):
    monkeypatch.setattr("oodflow_client.batches._PART_FILES", 10)
    folder = folder_of(tmp_path / "in", scenes(45, seed=9))
    (folder / "00003.png").write_bytes(zipped({"a.png": NORMAL, "b.png": NORMAL}))
    (folder / "00004.png").write_bytes(NORMAL[:80])
    (folder / '00005 "写真"\n.png').write_bytes(NORMAL)

    def run(*flags):
        _, printed, notes = oodflow("score", "demo", "in", "--format", "jsonl", *flags)
        return [json.loads(line) for line in printed.splitlines()], notes

    def jobs():
        return [job["id"] for job in server.http.get("/v1/jobs?limit=1000").json()["jobs"]]

    before, (expected, _), (found, _) = len(jobs()), run(), run("--url", server.url)
    assert [row["filename"] for row in found] == [row["filename"] for row in expected]
    assert_same_results(found, expected)
    assert len(jobs()) == before + 5

    (server.cluster.store / "jobs" / jobs()[0] / "job.json").unlink()  # as if the first run had stopped short of it
    again, notes = run("--url", server.url)
    assert (again, "Resuming" in notes, len(jobs())) == (found, True, before + 5)


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_the_service_says_at_once_that_windows_will_not_do(oodflow, monkeypatch, command):
    monkeypatch.setattr("oodflow_cli.serve.sys", SimpleNamespace(platform="win32"))
    status, _, errors = oodflow(command)
    assert (status, "needs a POSIX system" in errors) == (1, True)
