import pytest

from support.pictures import NORMAL
from support.processes import Cluster

USER, ADMIN = {"Authorization": "Bearer user"}, {"Authorization": "Bearer admin"}
ADMIN_ROUTES = [
    ("POST", "/v1/detectors?name=x"),
    ("POST", "/v1/detectors/x@1/promote"),
    ("DELETE", "/v1/detectors/x"),
    ("POST", "/v1/detectors/x/teach"),
]


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("keyed")) as cluster:
        yield cluster.serve(env={"OODFLOW_API_KEY": "user", "OODFLOW_ADMIN_KEY": "admin"}).wait()


def test_every_route_but_health_needs_the_key(keyed):
    paths = keyed.http.get("/openapi.json").json()["paths"]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}):
        statuses = {(p, m): keyed.http.request(m, p, headers=headers).status_code for p in paths for m in paths[p]}
        assert {path for (path, _), status in statuses.items() if status != 401} == {"/healthz", "/readyz"}


@pytest.mark.parametrize("header", ["Bearer use", "Bearer users", "Bearer USER", "Bearer", "Basic user", "user"])
def test_a_key_that_is_nearly_right_is_wrong(keyed, header):
    assert keyed.http.get("/v1/detectors", headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize("path", ["/", "/docs", "/static/app.js", "/samples/normal-sneaker.png"])
def test_static_files_need_no_key(keyed, path):
    assert keyed.http.get(path).status_code == 200


@pytest.mark.parametrize(("method", "path"), ADMIN_ROUTES)
def test_changing_detectors_needs_the_admin_key(keyed, method, path):
    assert keyed.http.request(method, path, headers=USER).status_code == 403
    assert keyed.http.request(method, path, headers=ADMIN).status_code in (404, 422)


def test_either_key_scores(keyed):
    for headers in (USER, ADMIN):
        assert keyed.http.post("/v1/detectors/demo/score", content=NORMAL, headers=headers).status_code == 200


def test_without_an_admin_key_nobody_administers(cluster):
    cluster.redis()
    server = cluster.serve("--api-key", "user", "--admin-key", "").wait("/healthz")
    assert server.http.get("/v1/jobs", headers={"Authorization": "Bearer"}).status_code == 401
    assert "OODFLOW_ADMIN_KEY" in server.http.delete("/v1/detectors/x", headers=USER).json()["detail"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.test"},
    ],
)
def test_another_origin_cannot_submit(server, headers):
    assert server.http.post("/v1/detectors/demo/score", content=NORMAL, headers=headers).status_code == 403


def test_binding_beyond_loopback_needs_a_key(oodflow):
    status, _, errors = oodflow("serve", "--host", "0.0.0.0")
    assert (status, "--allow-no-key" in errors) == (1, True)
