"""No value of any parameter makes a server error or kills a child, and no unknown one is ignored."""

import math
import sys

import pytest

from oodflow import Store
from oodflow.config import FitConfig
from oodflow.options import options_of
from support.pictures import NORMAL, STRANGE, npy, scenes

CRASHES = ("the live process", "the bulk process", "Traceback")
TINY_FIT = {"name": "edges", "space": "pixels", "promote": False}
TEXT_EDGES = {
    "roi": ["7,7,1,1", f"0,0,{10**40},1", f"{10**40},0,1,1"],
    "window": ["-1e308,1e308", "0,5e-324", "1e300,2e300"],
}
PAGE_ROUTES = ("/page/detectors/scenes/look", "/page/jobs/{id}/images/0", "/page/jobs/{id}/rows")


def edges(schema):
    """Values at, just inside and just outside each end of a parameter's range."""
    values = []
    for option in schema.get("anyOf", [schema]):
        bounds = [
            option[key] for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum") if key in option
        ]
        if option.get("type") == "number":
            values += [math.nextafter(bound, towards) for bound in bounds for towards in (-math.inf, bound, math.inf)]
            values += [sys.float_info.max, "nan", "inf"]
        elif option.get("type") == "integer":
            values += [int(bound) + step for bound in bounds for step in (-1, 0, 1)] + [10**40]
        elif option.get("type") == "string":
            values += ["", "\0", "é" * option.get("maxLength", 300)]
    return values


def crashes(server):
    return sum(log.read_text().count(mark) for log in server.cluster.folder.glob("*.log") for mark in CRASHES)


def operations(server):
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method, path, [each for each in operation.get("parameters", ()) if each["in"] == "query"]


@pytest.fixture
def job(server):
    job = server.submit({"a.png": NORMAL}, "scenes", params={"keep_images": True}).json()["id"]
    server.ended(job)
    return job


@pytest.mark.slow
@pytest.mark.parametrize("server", ["embedded"], indirect=True)
def test_every_route_takes_the_edges_of_every_range(server, job, detector):
    store = Store(server.cluster.store)
    store.add("edges", detector.record, detector.weights(), promote=True)
    before = crashes(server)
    fit_options = {each.alias or each.name for each in options_of(FitConfig)}
    asked = 0
    for method, path, parameters in operations(server):
        url = path.replace("{detector}", "edges").replace("{id}", job)
        is_fit = (method, path) == ("post", "/v1/detectors")
        for parameter in parameters:
            name = parameter["name"]
            body = NORMAL if method == "post" and not path.endswith("/teach") else None
            if is_fit and name in fit_options:  # for the others, a fit that ends at once will do
                body = npy(scenes(10, side=8))
            for value in edges(parameter["schema"]) + TEXT_EDGES.get(name, []):
                query = (TINY_FIT if is_fit else {}) | {name: value}
                answer = server.http.request(method, url, params=query, content=body)
                asked += 1
                if answer.status_code == 202:
                    ended = server.ended(answer.json()["id"])
                    assert "the worker" not in ended.get("error", ""), (url, query, ended)
                else:
                    is_impatient = parameter["name"] == "timeout" and answer.status_code == 503
                    assert answer.status_code < 500 or is_impatient, (url, query, answer.text)
    store.delete("edges")
    assert asked > 200
    assert crashes(server) == before


def test_the_largest_alpha_flags_and_explains_by_every_door(server, job):
    alpha = math.nextafter(1, 0)
    before = crashes(server)
    for detector in ("demo", "scenes"):
        (result,) = server.score(STRANGE, detector=detector, alpha=alpha, explain=True).json()["results"]
        assert result["verdict"] == "ood"
    for route in PAGE_ROUTES:
        method, body = ("POST", STRANGE) if route.endswith("look") else ("GET", None)
        assert server.http.request(method, route.format(id=job), params={"alpha": alpha}, content=body).is_success
    pixel = {"name": "image", "datatype": "UINT8", "shape": [1, 8, 8, 1], "data": [0] * 64}
    assert server.http.post(
        "/v2/models/demo/infer", json={"inputs": [pixel], "parameters": {"alpha": alpha}}
    ).is_success
    assert crashes(server) == before


def test_every_route_refuses_an_unknown_parameter_and_names_the_nearest(server, job):
    for method, path, parameters in operations(server):
        if path.startswith("/v1/"):
            url = path.replace("{id}", job).replace("{detector}", "scenes")
            known = parameters[-1]["name"] if parameters else None
            answer = server.http.request(method, url, params={f"{known}x": 1})
            hint = f"the nearest known one is {known!r}" if known else "this route takes none"
            assert (answer.status_code, answer.json()["detail"]) == (422, f"unknown query parameter '{known}x': {hint}")
    assert "'promote'" in server.http.post("/v1/detectors?name=a&promot=false", content=NORMAL).json()["detail"]
    assert server.http.post("/v2/models/demo/infer?alpha=0.5").json()["error"].endswith("this route takes none")
