import csv
import json
from pathlib import Path

from support.pictures import NORMAL


def test_the_command_searches_the_database_as_the_route_does(start, oodflow, database_url):
    where = ["--database-url", database_url] if database_url else []
    status, _, errors = oodflow("history", *where)
    assert (status, "there is no history" in errors, Path("store/history.sqlite").exists()) == (1, True, False)

    front = start()
    front.send(".xe", names=["part-1.png", "part-2.png", "\x1b[2J.png"])
    status, printed, _ = oodflow("history", *where, "--filename", "part-*", "--verdict", "ood", "--since", "1h")
    _, line = printed.splitlines()
    assert (status, line.split()[2:]) == (0, ["ood", "9.00", "shop@1", "door", "part-2.png:", "scratch"])
    _, printed, notes = oodflow("history", *where, "--limit", 1)
    assert ("\x1b" in printed, "not an image" in printed, "newest 1" in notes) == (False, True, True)
    assert "'*part*'" in oodflow("history", *where, "--filename", "part")[2]

    printed = oodflow("history", *where, "--format", "jsonl")[1]
    assert list(map(json.loads, printed.splitlines())) == front.get("/v1/results")["results"]
    oodflow("history", *where, "--output", "all.csv")
    assert Path("all.csv").read_bytes() == front.http.get("/v1/results?format=csv").content


def test_the_rows_of_score_name_their_detector_and_version(oodflow):
    Path("a.png").write_bytes(NORMAL)
    row = json.loads(oodflow("score", "demo", "a.png", "--format", "jsonl")[1])
    (cells,) = csv.DictReader(oodflow("score", "demo", "a.png", "--format", "csv")[1].splitlines())
    assert (row["detector"], row["version"], cells["detector"], cells["version"]) == ("demo", 1, "demo", "1")


def test_the_command_asks_a_server_page_by_page(server, oodflow, monkeypatch):
    monkeypatch.setattr("oodflow_cli.history._PAGE_ROWS", 2)
    server.score(*[NORMAL] * 5, source="paged")
    options = ["--source", "paged", "--since", "1h", "--format", "jsonl"]
    status, printed, _ = oodflow("history", "--url", server.url, *options)
    rows = list(map(json.loads, printed.splitlines()))
    assert (status, len(rows), rows) == (0, 5, server.http.get("/v1/results?source=paged").json()["results"])
