import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from oodflow import Store
from support.pictures import NORMAL, STRANGE, assert_same_results, encoded, folder_of, huge_png, scenes
from support.processes import eventually

FILES = [NORMAL, STRANGE, *(encoded(image) for image in scenes(6, seed=1))]


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    return response.json()["detail"]


def test_a_raw_body_is_judged_by_its_bytes(server):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = server.http.post("/v1/detectors/demo/score", content=STRANGE, headers=headers).json()
    (result,) = answer.pop("results")
    assert answer == {"detector": "demo", "version": 1, "alpha": 0.01}
    assert list(result) == ["filename", "verdict", "ood", "p_value", "score", "margin", "spaces", "regions", "reason"]
    assert result["ood"] is True


def test_python_the_command_and_http_agree(server, detector, oodflow, tmp_path):
    images = scenes(70, seed=1)
    expected, files = [result.to_dict() for result in detector.score(images)], [encoded(image) for image in images]
    _, printed, _ = oodflow(
        "score", "scenes", folder_of(tmp_path / "in", images), "--format", "jsonl", "--store", server.cluster.store
    )
    assert_same_results([json.loads(line) for line in printed.splitlines()], expected)
    assert_same_results(server.score(*files, detector="scenes").json()["results"], expected)
    assert_same_results(
        [server.score(file, detector="scenes").json()["results"][0] for file in files[:5]], expected[:5]
    )


def test_requests_at_once_each_get_their_own_answer(server, demo, detector):
    asks = [(name, alpha, file) for name in ("demo", "scenes") for alpha in (0.01, 0.9) for file in FILES]
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda ask: server.score(ask[2], detector=ask[0], alpha=ask[1]).json(), asks))
    local = {"demo": demo, "scenes": detector}
    expected = [local[name].score(file, alpha=alpha)[0].to_dict() for name, alpha, file in asks]
    assert_same_results([answer["results"][0] for answer in found], expected)


@pytest.mark.parametrize(("file", "cause"), [(b"hello", "not an image"), (NORMAL[:120], "truncated"), (b"", "empty")])
def test_a_bad_file_is_a_4xx_alone_and_an_entry_among_others(server, file, cause):
    assert cause in problem(server.http.post("/v1/detectors/demo/score", content=file), 422)
    good, bad, strange = server.score(NORMAL, file, STRANGE).json()["results"]
    assert (good["ood"], list(bad), strange["ood"]) == (False, ["filename", "verdict", "error"], True)
    assert [each["verdict"] for each in (good, bad, strange)] == ["normal", "error", "ood"]
    assert cause in bad["error"]


@pytest.mark.parametrize("name", ["nope", "..", "Demo", "%00"])
def test_an_unknown_detector_lists_the_known(server, name):
    assert "demo, scenes" in problem(server.score(NORMAL, detector=name.replace(".", "%2E")), 404)


def test_limits_are_named(server):
    assert "128 megapixels" in problem(server.score(huge_png(20_000)), 413)
    assert "256 images" in problem(server.score(*[NORMAL] * 257), 413)
    assert "64 MB" in problem(server.score(bytes(65 * 2**20)), 413)
    assert "64 MB" in problem(
        server.http.post("/v1/detectors/demo/score", content=(bytes(2**20) for _ in range(65))), 413
    )


def test_mistakes_in_the_request_say_what_to_do(server):
    assert "alpha" in problem(server.score(NORMAL, alpha=2), 422)
    assert "needs 99999 calibration images" in problem(server.score(NORMAL, alpha=1e-5), 422)
    assert "files go in 'files'" in problem(server.http.post("/v1/detectors/demo/score", files={"file": NORMAL}), 422)
    assert "it has 1" in problem(server.score(NORMAL, detector="demo@7"), 404)


def test_a_name_in_any_script_comes_back(server):
    answer = server.http.post("/v1/detectors/demo/score", files={"files": ('写真 "é".png', NORMAL)})
    assert answer.json()["results"][0]["filename"] == '写真 "é".png'


def test_explain_adds_reasons_and_a_heat_map(server):
    (result,) = server.score(STRANGE, explain=True).json()["results"]
    signals = {f"pixel-ae/{kind}" for kind in ("likelihood", "profile", "seams", "blank", "arrangement")}
    assert {reason["signal"] for reason in result["reasons"]} == signals
    assert [len(row) for row in result["heatmap"]["values"]] == [16] * 16


def test_the_stored_statistics_are_served_and_the_threshold_is_true(server):
    detail = server.http.get("/v1/detectors/scenes").json()
    assert sum(detail["signals"]["pixel-ae/likelihood"]["histogram"]["counts"]) == 50 + 100  # held out
    results = server.score(*FILES, detector="scenes").json()["results"]
    assert [result["score"] > detail["threshold"] for result in results] == [result["ood"] for result in results]


def test_new_versions_are_served_without_a_restart(server, detector, demo):
    store = Store(server.cluster.store)
    for fitted in (detector, Store(store.url).load("demo")):
        version = store.save(fitted, "moving")
        answer = server.score(NORMAL, detector="moving").json()
        assert answer["version"] == version
        assert_same_results(answer["results"], [fitted.score(NORMAL)[0].to_dict()])
    assert server.http.post("/v1/detectors/moving@1/promote").json()["current_version"] == 1
    assert server.http.delete("/v1/detectors/moving@1").status_code == 409
    assert server.http.delete("/v1/detectors/moving").status_code == 204
    assert server.score(NORMAL, detector="moving@1").status_code == 404


def test_no_worker_is_a_503_and_not_a_hang(cluster):
    redis = cluster.redis()
    server = cluster.serve().wait("/healthz")
    assert server.http.get("/readyz").status_code == 503
    assert "no worker" in problem(response := server.score(NORMAL), 503)
    assert "retry-after" in response.headers
    redis.kill()
    assert "Redis" in problem(server.score(NORMAL), 503)
    assert 'oodflow_workers{lane="live"} 0' in server.http.get("/metrics").text


def test_a_worker_that_cannot_score_is_not_ready_and_a_stalled_upload_is_dropped(cluster):
    server = cluster.serve("--device", "cuda:99", "--request-seconds", 1).wait("/healthz")
    eventually(lambda: sum("no device cuda:99" in line["message"] for line in server.log_lines()) >= 2)
    assert server.http.get("/readyz").status_code == 503
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as camera:
        camera.sendall(b"POST /v1/detectors/demo/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf")
        assert camera.recv(12) == b"HTTP/1.1 408"


def test_logs_carry_the_request_id(server):
    assert server.http.get("/v1/jobs", headers={"X-Request-ID": "trace-7"}).headers["x-request-id"] == "trace-7"
    server.http.get("/healthz")
    assert [line["route"] for line in server.log_lines() if line["request_id"] == "trace-7"] == ["/v1/jobs"]
