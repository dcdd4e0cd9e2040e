"""The folders beside this file are what each release stored and offered. Never change them."""

import json
import shutil
from pathlib import Path

import pytest

from oodflow import Store
from support.pictures import assert_same_results
from support.surface import public_surface


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def test_what_a_release_stored_opens_and_scores_the_same_and_its_names_remain(cluster, release):
    shutil.copytree(release / "store", cluster.store)
    server, stored = cluster.serve("--retention-hours", 10**6).wait(), {}
    jobs = server.http.get("/v1/jobs").json()["jobs"][::-1]
    assert [job["detector"] for job in jobs] == ["default", "pcf", "paper", "pcf"]

    for job in jobs[:-1]:
        entries = json.loads((release / "store/jobs" / job["id"] / "results/0").read_bytes())["entries"]
        stored[job["detector"]] = results = [entry["result"] for entry in entries]
        assert server.results(job["id"]) == results
        assert server.job(job["id"])["summary"]["errors"] == 1
        scored = Store(cluster.store).load(job["detector"]).score(release / "images" / r["filename"] for r in results)
        assert_same_results([result.to_dict() for result in scored[:-1]], results[:-1])
        assert [result.p_value for result in scored] == [result.get("p_value") for result in results]

    assert_same_results(server.results(jobs[-1]["id"])[:-1], stored["pcf"][:-1])
    offered = public_surface(server.http.get("/openapi.json").json())
    assert set((release / "surface.txt").read_text().splitlines()) - set(offered) == set()
