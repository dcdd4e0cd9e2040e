import pytest

from oodflow import Store
from support.pictures import NORMAL, encoded, scenes, zipped
from support.processes import eventually, free_port

STAGES = "oodflow_stage_duration_seconds"


@pytest.mark.slow
@pytest.mark.parametrize("queue", ["embedded", "rq"])
def test_no_request_waits_for_a_current_version_to_load(cluster, detector, queue):
    (store := Store(cluster.store)).save(detector, "line")
    for _ in range(3):
        store.save(detector, "line", promote=False)
    store.save(detector, "broken")
    (cluster.store / "detectors/broken/1/weights.safetensors").write_bytes(b"cut short")
    if queue == "rq":
        cluster.redis()
        worker = cluster.worker("--metrics-port", port := free_port(), port=port)
    server = cluster.serve().wait()
    worker = worker if queue == "rq" else server

    def scored(detector="line"):
        version = server.score(NORMAL, detector=detector).json()["version"]
        return version, worker.metric(f'{STAGES}_count{{lane="live",stage="load"}}')

    assert scored() == (1, 0)
    assert server.http.post("/v1/detectors/line@2/promote").is_success
    assert scored() == (2, 0)

    store.promote("line@3")
    eventually(lambda: "line@3 is loaded" in worker.log.read_text())
    assert scored() == (3, 0)

    fine = {"fine": ("fine.zip", zipped({f"{n}.png": encoded(each) for n, each in enumerate(scenes(2, seed=5))}))}
    assert server.ended(server.http.post("/v1/detectors/line/teach", files=fine).json()["id"])["status"] == "succeeded"
    assert scored() == (5, 0)
    assert scored("line@4") == (4, 1)

    stages = [worker.metric(f'{STAGES}_sum{{lane="live",stage="{each}"}}') for each in ("decode", "network", "verdict")]
    assert min(stages) > 0
    assert "broken@1 could not be loaded" in worker.log.read_text()
