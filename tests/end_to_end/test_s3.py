import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import s3fs

from oodflow import Store
from support.pictures import assert_same_results, npy, scenes
from support.processes import eventually, free_port, program

pytestmark = pytest.mark.slow


@pytest.fixture
def bucket(cluster, monkeypatch):
    port, data = free_port(), cluster.folder / "objects"
    data.mkdir()
    for name, value in {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "secret", "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", f"-s3.port={port}", f"-s3.port.grpc={free_port()}"]
    quiet = ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=20"]
    weed = cluster.run(program("weed"), "server", f"-dir={data}", *ports, *flags, *quiet, port=port, cwd=data)
    eventually(lambda: weed.http.get("/status").status_code)
    s3fs.S3FileSystem().mkdir("images")
    cluster.env["OODFLOW_STORE"] = url = "s3://images/oodflow"
    return url


def test_front_ends_and_workers_share_a_bucket(cluster, bucket, detector):
    store = Store(bucket)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: store.save(detector, "shop"), range(4))) == [1, 2, 3, 4]
    store.promote("shop@2")
    store.delete("shop@1")

    first = cluster.service("rq")
    cluster.worker("--lane", "bulk")
    second, images, headers = cluster.serve().wait(), scenes(2100, seed=1), {"Idempotency-Key": "once"}
    job = first.submit({"set.npy": npy(images)}, "shop", headers=headers).json()["id"]
    assert second.submit({"set.npy": npy(images)}, "shop", headers=headers).json()["id"] == job
    assert_same_results(second.results(job), [result.to_dict() for result in detector.score(images)])
    assert second.http.get("/v1/detectors/shop").json()["versions"] == [2, 3, 4]
    assert not os.path.exists(cluster.store)
