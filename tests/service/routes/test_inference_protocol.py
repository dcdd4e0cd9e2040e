import base64
import gzip
import zlib

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support.pictures import NORMAL, encoded, noisy, scenes

IMAGES = np.concatenate([scenes(2, seed=1), noisy(scenes(1, seed=5), 40)])


@pytest.fixture
def triton(server):
    with InferenceServerClient(f"127.0.0.1:{server.port}", network_timeout=120) as client:
        yield client


def given(array, binary=True):
    return [InferInput("image", array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)]


def test_health_and_metadata(triton):
    assert triton.is_server_live() and triton.is_server_ready() and triton.is_model_ready("scenes", "1")
    assert not triton.is_model_ready("scenes", "2")
    assert "binary_tensor_data" in triton.get_server_metadata()["extensions"]
    model = triton.get_model_metadata("scenes")
    assert (model["versions"], [each["name"] for each in model["outputs"]]) == (["1"], ["score", "p_value", "ood"])


def test_files_and_pixels_get_the_detectors_scores_and_are_counted(triton, server, detector):
    expected, files = detector.score(IMAGES), np.array([encoded(image) for image in IMAGES], object)
    counted = server.metric(metric := 'oodflow_images_total{detector="scenes",mode="live"')
    for inputs in (given(files), given(IMAGES), given(IMAGES, binary=False)):
        found = triton.infer("scenes", inputs, "1", request_id="part-7")
        assert found.as_numpy("score") == pytest.approx([each.score for each in expected], abs=0.01, rel=1e-4)
        assert found.as_numpy("p_value").tolist() == [each.p_value for each in expected]
        assert (found.as_numpy("ood").tolist(), found.get_response()["id"]) == ([False, False, True], "part-7")
    assert server.metric(metric) == counted + 9

    only = [InferRequestedOutput("ood", binary_data=False)]
    (output,) = triton.infer("scenes", given(IMAGES), outputs=only, parameters={"alpha": 0.999}).get_response()[
        "outputs"
    ]
    assert output["data"] == [True] * 3
    body = {
        "inputs": [{"name": "image", "datatype": "BYTES", "shape": [1], "data": [base64.b64encode(files[0]).decode()]}]
    }
    assert server.http.post("/v2/models/scenes/infer", json=body).json()["outputs"][1]["data"] == [expected[0].p_value]


def test_errors_have_the_protocols_form(triton, server):
    with pytest.raises(InferenceServerException, match=r"\[400\] image#1: not an image"):
        triton.infer("demo", given(np.array([NORMAL, b"text"], object)))
    with pytest.raises(InferenceServerException, match=r"\[404\] no detector is called"):
        triton.infer("nope", given(IMAGES))
    pixel = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 1], "data": [0]}
    for change, status, cause in [
        ({"name": "x"}, 400, "inputs 0 name"),
        ({"data": [300]}, 400, "no UINT8 tensor"),
        ({"data": [0.5]}, 400, "whole numbers"),
        ({"data": [1, 2]}, 400, "no UINT8 tensor"),
        ({"shape": [1, 1]}, 400, "N x H x W x C"),
        ({"shape": [0, 1, 1, 1]}, 400, "empty"),
        ({"datatype": "FP32"}, 400, "takes images"),
        ({"datatype": "BYTES"}, 400, "base64"),
        ({"data": None, "parameters": {"binary_data_size": 1}}, 400, "0 bytes follow"),
        ({"shape": [257, 1, 1, 1]}, 413, "256 images"),
        ({"shape": [1, 99999, 99999, 3]}, 413, "megapixels"),
    ]:
        answer = server.http.post("/v2/models/demo/infer", json={"inputs": [pixel | change]})
        assert (answer.status_code, list(answer.json()), cause in answer.text) == (status, ["error"], True), change


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_requests_are_taken_within_the_limits(triton, server, algorithm):
    expected = triton.infer("scenes", given(IMAGES)).as_numpy("p_value").tolist()
    for binary in (True, False):
        found = triton.infer("scenes", given(IMAGES, binary), request_compression_algorithm=algorithm)
        assert found.as_numpy("p_value").tolist() == expected

    compress = gzip.compress if algorithm == "gzip" else zlib.compress
    for body, encoding, status, cause in [
        (compress(bytes(65 * 2**20), 1), algorithm, 413, "64 MB"),
        (compress(b"{}")[:-3], algorithm, 400, "cut short"),
        (compress(b"{}") + b"more", algorithm, 400, "more data follows"),
        (b"plain", algorithm, 400, "not valid"),
        (b"{}", "br", 415, "use gzip or deflate"),
    ]:
        answer = server.http.post("/v2/models/demo/infer", content=body, headers={"Content-Encoding": encoding})
        assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text


def test_a_misspelt_parameter_is_refused_and_a_clients_own_are_not(triton):
    with pytest.raises(InferenceServerException, match="the nearest known one is 'alpha'"):
        triton.infer("scenes", given(IMAGES), parameters={"aplha": 0.5})
    triton.infer("scenes", given(IMAGES), priority=1, sequence_id=7, parameters={"content_type": "np"})


def test_a_raw_body_can_be_named(server):
    answer = server.http.post("/v1/detectors/demo/score?filename=part-7.png&fps=1", content=NORMAL).json()
    assert answer["results"][0]["filename"] == "part-7.png"
    job = server.http.post("/v1/detectors/demo/jobs?filename=part-8.png", content=NORMAL).json()["id"]
    assert server.results(job)[0]["filename"] == "part-8.png"
