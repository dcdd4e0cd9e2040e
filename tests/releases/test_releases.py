"""The folders beside this file are what each release stored and offered. Never change them."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from oodflow import Detector, Store
from support.pictures import assert_same_results
from support.surface import public_surface

pytestmark = pytest.mark.slow

FINISHED = defaultdict(lambda: ["default", "pcf", "paper", "int8"], {"0.1.0": ["default", "pcf", "paper"]})
QUEUED = defaultdict(lambda: ["pcf", "pcf"], {"0.1.0": ["pcf"]})
WITHOUT_HISTORY = ("0.1.0", "0.2.0")
REDUCED_TOLERANCE = 0.3
NEVER_IN_THE_MANUAL = (
    *("assumed_tail", "doubled_from", "low_is_strange", "parametric", "tail_scale", "tail_shape"),
    *("median", "reach", "shape"),
    *("edges", "flow_gain", "heat_scale", "histogram", "low", "own_calibration", "score_histogram", "space_details"),
)
"""Internal statistics, which the first two releases recorded with the rest of their OpenAPI documents."""
WITHDRAWN = {"field warnings"}
"""Each has an upgrade step in the changelog."""


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def test_what_a_release_stored_opens_and_scores_the_same_and_its_names_remain(cluster, release):
    shutil.copytree(release / "store", cluster.store)
    server = cluster.serve("--retention-hours", 10**6, env={"OODFLOW_HISTORY_DAYS": "10000"}).wait()
    jobs = server.http.get("/v1/jobs").json()["jobs"][::-1]
    finished = FINISHED[release.name]
    stored = {}
    assert [job["detector"] for job in jobs] == finished + QUEUED[release.name]

    for job in jobs[: len(finished)]:
        chunks = sorted((release / "store/jobs" / job["id"] / "results").iterdir())
        results = [entry["result"] for chunk in chunks for entry in json.loads(chunk.read_bytes())["entries"]]
        verdicts = [{False: "normal", True: "ood", None: "error"}[result.get("ood")] for result in results]
        expected = [{"verdict": verdict} | result for verdict, result in zip(verdicts, results, strict=True)]
        assert server.results(job["id"]) == expected
        assert server.job(job["id"])["summary"]["errors"] == 1
        assert_scores_as_before(Store(cluster.store).load(job["detector"]), release, results)
        stored[job["detector"]] = results
    for file in release.glob("*.oodflow"):
        assert_scores_as_before(Detector.load(file), release, stored[file.stem])

    files, *stacks = jobs[len(finished) :]
    assert_same_results(server.results(files["id"])[:-1], stored["pcf"][:-1])
    for job in stacks:
        assert_same_results(server.results(job["id"]), stored["pcf"][:1] * 2)
    if release.name not in WITHOUT_HISTORY:
        assert_history_as_before(server, release)
    offered = public_surface(server.http.get("/openapi.json").json())
    assert promised_names(release) - set(offered) == set()


def assert_history_as_before(server, release):
    """A later release may add fields, and this start of a server adds a change."""
    for table, rows in json.loads((release / "history.json").read_text()).items():
        served = server.http.get(f"/v1/{table}").json()[table][-len(rows) :]
        assert [{field: now[field] for field in row} for row, now in zip(rows, served, strict=True)] == rows


def promised_names(release):
    """What a release recorded, but for the names of OpenAPI's classes and of the commands' positional arguments."""
    lines = (release / "surface.txt").read_text().splitlines()
    names = {
        re.sub(r"^field \S+\.", "field ", line) for line in lines if not line.startswith("oodflow") or " -" in line
    }
    return names - {f"field {name}" for name in NEVER_IN_THE_MANUAL} - WITHDRAWN


def assert_scores_as_before(detector, release, results):
    *scored, broken = detector.score(release / "images" / result["filename"] for result in results)
    assert broken.error
    if detector.precision == "float32":
        assert [result.kind for result in scored] == [result.get("kind") for result in results[:-1]]
        assert_same_results([result.to_dict() for result in scored], results[:-1])
        assert [result.p_value for result in scored] == [result["p_value"] for result in results[:-1]]
    else:
        expected = [result["score"] for result in results[:-1]]
        assert [result.score for result in scored] == pytest.approx(expected, abs=REDUCED_TOLERANCE)
