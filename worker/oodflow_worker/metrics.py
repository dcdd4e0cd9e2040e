"""What a worker counts. Labels take their values from the store or from fixed lists, never from a request's text."""

from collections import Counter as Tally

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from oodflow.storage.manifest import Manifest
from oodflow.store import Store
from oodflow_worker.messages import Entry, Reply

disable_created_metrics()

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_VERDICTS = ("normal", "ood", "error")

IMAGES = Counter("oodflow_images", "Images scored, by verdict at the default alpha.", ["detector", "mode", "verdict"])
DEFECTS = Counter("oodflow_defects", "Flagged images, by their taught kind of defect.", ["detector", "mode", "kind"])
EXPECTED_OOD = Counter(
    "oodflow_expected_ood_images", "The default alpha, summed over the images scored.", ["detector", "mode"]
)
P_VALUES = Histogram(
    "oodflow_p_value",
    "P-values; uniform for normal images.",
    ["detector", "mode"],
    buckets=(0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1),
)
SCORES = Histogram(
    "oodflow_score", "Scores.", ["detector", "mode"], buckets=(0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 20, 50, 100, 1000)
)
PERCENTILES = Histogram(
    "oodflow_likelihood_percentile",
    "Percentile of the likelihood among normal images.",
    ["detector", "mode", "space"],
    buckets=(1, 5, 10, 25, 50, 75, 90, 95, 99, 100),
)
QUEUE_WAIT = Histogram(
    "oodflow_queue_wait_seconds", "Time from queueing a task to its start.", ["lane"], buckets=SECONDS
)
STAGES = Histogram(
    "oodflow_stage_duration_seconds", "Time a task spends in a stage.", ["lane", "stage"], buckets=SECONDS
)
BATCH_SIZE = Histogram(
    "oodflow_batch_size_images", "Images in a task.", ["lane"], buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)
)
CRASHES = Counter("oodflow_worker_crashes", "Child processes that died or hung during a task.", ["lane"])
GPU_MEMORY = Gauge("oodflow_gpu_memory_bytes", "GPU memory that a lane holds.", ["lane"])
_counted: set[str] = set()


def observe_images(detector: str, mode: str, manifest: Manifest, entries: list[Entry]) -> None:
    alpha = manifest.alpha()
    verdicts = Tally[str]()
    p_values = P_VALUES.labels(detector, mode)
    scores = SCORES.labels(detector, mode)
    percentiles = {space: PERCENTILES.labels(detector, mode, space) for space in manifest.space_names}
    for result in (entry.result for entry in entries):
        if "error" in result:
            verdicts["error"] += 1
            continue
        too_small = result.get("margin", 0) > 0 and not result["ood"]
        by_alpha = result["p_value"] <= alpha and not too_small
        verdicts["ood" if (by_alpha if manifest.threshold is None else result["ood"]) else "normal"] += 1
        if "kind" in result:
            DEFECTS.labels(detector, mode, result["kind"]).inc()
        p_values.observe(result["p_value"])
        scores.observe(result["score"])
        for space, figures in result["spaces"].items():
            percentiles[space].observe(figures["percentile"])
    for verdict in _VERDICTS:
        IMAGES.labels(detector, mode, verdict).inc(verdicts[verdict])
    EXPECTED_OOD.labels(detector, mode).inc(alpha * (len(entries) - verdicts["error"]))
    _counted.add(detector)


def forget_deleted(store: Store) -> None:
    """Drop the series of detectors that are gone, whoever deleted them."""
    for detector in _counted.copy():
        if not store.versions(detector):
            _counted.discard(detector)
            for metric in (IMAGES, DEFECTS, EXPECTED_OOD, P_VALUES, SCORES, PERCENTILES):
                metric.remove_by_labels({"detector": detector})


def observe_task(lane: str, reply: Reply) -> None:
    BATCH_SIZE.labels(lane).observe(len(reply.entries))
    for stage, seconds in reply.stage_seconds.items():
        STAGES.labels(lane, stage).observe(seconds)
    if reply.gpu_bytes is not None:
        GPU_MEMORY.labels(lane).set(reply.gpu_bytes)
