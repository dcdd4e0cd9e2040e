"""Every `sh` and `python` block of the guides is run as it stands, on fewer and smaller examples."""

import csv
import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.examples import RAG_SECONDS, write_examples
from support.processes import ROOT, program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    write_examples(folder := tmp_path_factory.mktemp("examples"), good=30, unseen=24, shrink=4)
    return folder


@pytest.fixture
def follow(examples, oodflow, cluster, tmp_path, capsys, monkeypatch):
    """Gives each step's status and output."""
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # `watch` would take Ctrl-C from the tests

    def steps(guide):
        text, port = (ROOT / "docs/guides" / guide).read_text(), 8000
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            block = block.replace("localhost:8000", f"localhost:{port}")
            if language == "python":
                exec(block, {})
                yield 0, capsys.readouterr().out
                continue
            for command, *arguments in map(shlex.split, block.splitlines()):
                if command != "oodflow":
                    yield 0, subprocess.check_output([program(command), *arguments], text=True)
                elif arguments == ["serve"]:
                    port = cluster.serve().wait().port
                else:
                    yield oodflow(*arguments)[:2]

    return lambda guide: zip(*steps(guide), strict=True)


def test_inspect_parts(follow):
    statuses, (*_, acceptance) = follow("inspect-parts.md")
    assert set(statuses) == {0}
    drawn = sorted(path.name.partition("-")[0] for path in Path("flagged").iterdir())
    assert drawn == ["scratched"] * 2 + ["stamped"] * 2
    rows = csv.DictReader(Path("results.csv").read_text().splitlines())
    found = [(Path(row["filename"]).name.partition("-")[0], row["verdict"], row["kind"]) for row in rows]
    assert (
        found == [("part", "normal", "")] * 4 + [("scratched", "ood", "scratch")] * 2 + [("stamped", "normal", "")] * 2
    )
    assert "Acceptance test: Too few images to tell." in acceptance
    assert "caught 8 of 8 defects" in Path("report.html").read_text()


def test_guard_a_model(follow):
    statuses, (_, answer, printed, drift) = follow("guard-a-model.md")
    assert statuses == (0, 0, 0, 3)
    assert json.loads(answer)["results"][0]["verdict"] == "ood"
    normal, blurred, unreadable, drifting = printed.splitlines()
    assert "set aside: not an image" in unreadable
    assert ("goes to" in normal, "set aside" in blurred, drifting) == (True, True, "Drifting: ['line-2']")
    assert "less fine detail" in drift


def test_watch_a_camera(follow):
    statuses, (_, table, live) = follow("watch-a-camera.md")
    assert set(statuses) == {0}
    assert len(list(Path("events").iterdir())) == 1 and "2.0" in table
    opened, ended = map(json.loads, live.splitlines())
    assert (opened["open"], ended["open"]) == (True, False)
    assert opened["start"] == ended["start"] == pytest.approx(RAG_SECONDS[0], abs=1)
