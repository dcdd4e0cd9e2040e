import csv
import json
from pathlib import Path

from oodflow import Result
from oodflow.result_files import csv_lines
from oodflow_worker.messages import Reply

RELEASES = Path(__file__).parents[1] / "releases"


def test_only_an_image_that_was_scored_and_passed_is_normal():
    results = [Result(filename="a", ood=False), Result(filename="b", ood=True, kind="=dent")]
    results += [Result(filename="c", error="the file is empty"), Result(filename="d")]
    expected = ["normal", "ood", "error", "error"]
    assert [result.verdict for result in results] == expected
    assert [json.loads(result.model_dump_json())["verdict"] for result in results] == expected
    rows = list(csv.DictReader(csv_lines([result.to_dict() for result in results], [])))
    assert [row["verdict"] for row in rows] == expected
    assert [row["kind"] for row in rows] == ["", "'=dent", "", ""]


def test_results_that_earlier_releases_stored_gain_a_verdict():
    verdicts = set()
    for chunk in RELEASES.glob("*/store/jobs/*/results/0"):
        for entry in Reply.model_validate_json(chunk.read_bytes()).entries:
            verdicts.add((entry.result["verdict"], entry.result.get("ood")))
    assert verdicts == {("normal", False), ("ood", True), ("error", None)}
