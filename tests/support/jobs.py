"""A large batch that has ended, written straight into a store."""

import numpy as np

from oodflow_worker.jobs.records import Outcome, Submission
from oodflow_worker.jobs.store import JobStore, new_id
from oodflow_worker.messages import Entry


def cancelled_batch(store, done, total):
    """In chunks of 1,000. The score of `parts/N.png` is a shuffle of N, so that the strangest is `parts/7.png`."""
    jobs, scores = JobStore(str(store)), np.roll(np.arange(done)[::-1], 7).tolist()
    job = Submission(
        id=new_id(), request_id="-", detector="demo", version=1, alpha=0.01, chunks=[1000] * (total // 1000)
    )
    for index in range(done // 1000):
        results = (
            {
                "filename": f"parts/{row}.png",
                "score": scores[row],
                "p_value": (p := 1 - scores[row] / done),
                "ood": p <= 0.01,
            }
            for row in range(1000 * index, 1000 * index + 1000)
        )
        jobs.write_results(job.id, index, [Entry(result=result) for result in results])
    jobs.finish(job.id, Outcome(status="cancelled"))
    return jobs.submit(job, None)
