import csv

from prometheus_client import REGISTRY

from oodflow import Store
from oodflow.inputs.data import Data
from oodflow.result_files import csv_lines
from oodflow.scorer import Scorer
from oodflow_service.jobs import results
from oodflow_worker import metrics
from oodflow_worker.jobs.records import Submission
from oodflow_worker.jobs.store import JobStore, new_id
from oodflow_worker.jobs.summary import summarise
from oodflow_worker.messages import Entry
from support.pictures import NORMAL, STRANGE


def test_the_metrics_the_summary_and_the_csv_carry_a_defects_kind(demo, tmp_path):
    scored = list(Scorer(demo).stream(Data([STRANGE, STRANGE, STRANGE, NORMAL])))
    entries = [Entry(result=each.result.to_dict(), values=each.values) for each in scored]
    for entry in entries[:2]:
        entry.result["kind"] = "dent"

    labels = {"detector": "named", "mode": "batch", "kind": "dent"}
    metrics.observe_images("named", "batch", demo.manifest, entries)
    assert REGISTRY.get_sample_value("oodflow_defects_total", labels) == 2
    metrics.forget_deleted(Store(tmp_path))
    assert REGISTRY.get_sample_value("oodflow_defects_total", labels) is None

    jobs = JobStore(str(tmp_path))
    job = Submission(id=new_id(), request_id="-", detector="demo", version=1, alpha=0.01, chunks=[4])
    jobs.write_results(job.id, 0, entries)
    summary = summarise(jobs, job, demo.record.reference, lambda places: [None] * len(places))
    assert (summary.flagged, summary.kinds) == (3, {"dent": 2})
    rows = csv.DictReader(csv_lines(results.rows(jobs, job, None), []))
    assert [row["kind"] for row in rows] == ["dent", "dent", "", ""]
