import json

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput

from oodflow import Detector, OodflowError, Store
from oodflow_client import Client
from support.pictures import NORMAL, assert_same_results


def embeddings(count, seed=0):
    """Near a plane of 4 dimensions among 24."""
    plane, random = np.random.default_rng(99).normal(size=(4, 24)), np.random.default_rng(seed)
    return (3 + random.normal(size=(count, 4)) @ plane + random.normal(0, 0.1, (count, 24))).astype(np.float32)


STRANGE = embeddings(30, 2) + np.random.default_rng(3).normal(size=(30, 24)).astype(np.float32)
MIXED = np.concatenate([embeddings(2, 1), STRANGE[:1]])


@pytest.fixture(scope="module")
def fitted():
    return Detector.fit(embeddings(400), spaces=["vectors"])


def test_rows_get_honest_p_values_and_drift(fitted):
    fresh = fitted.score(embeddings(1000, 1), alpha=0.1)
    assert len(fresh) == 1000 and 0.04 < np.mean([each.ood for each in fresh]) < 0.18
    assert all(each.ood and each.reason for each in fitted.score(STRANGE, explain=True))
    assert (fitted.drift(embeddings(200, 5)).drift, fitted.drift(STRANGE).drift) == (False, True)
    assert not fitted.teach(fine=STRANGE[0]).score(STRANGE[0])[0].ood


def test_any_form_gives_the_same_rows_and_a_bad_one_its_cause(fitted, tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(MIXED.astype(">f8")))
    np.savez_compressed(tmp_path / ".b.npz", MIXED)
    for form in (MIXED.tolist(), list(MIXED), tmp_path, tmp_path / ".b.npz", (tmp_path / "a.npy").read_bytes()):
        assert [each.score for each in fitted.score(form)] == [each.score for each in fitted.score(MIXED)]
    short, holed, huge = fitted.score([np.ones(23), np.full(24, np.nan), np.full(24, 1e11)], explain=True)
    assert ("has 23 numbers" in short.error, "not a number" in holed.error) == (True, True)
    assert json.dumps(huge.to_dict(), allow_nan=False) and huge.ood
    for wrong, cause in ((NORMAL, "N x D array"), (np.zeros((2, 8, 8)), "N x D numbers"), (np.zeros(5000), "limit")):
        with pytest.raises(OodflowError, match=cause):
            fitted.score(wrong)
    with pytest.raises(OodflowError, match="as many numbers"):
        Detector.fit([embeddings(20), np.ones(5)], spaces=["vectors"])
    with pytest.raises(OodflowError, match="no other space"):
        Detector.fit(embeddings(20), spaces=["vectors", "pixel-ae"])


def test_every_door_takes_them(cluster, oodflow):
    server = cluster.serve().wait()
    client = Client(server.url)
    client.wait(client.fit(embeddings(40), name="own", spaces=["vectors"]))
    expected = [each.to_dict() for each in Store(cluster.store).load("own").score(MIXED)]
    np.save("mixed.npy", MIXED)
    printed = oodflow("score", "own", "mixed.npy", "--format", "jsonl", "--url", server.url)[1]
    assert_same_results([json.loads(line) for line in printed.splitlines()], expected)
    for results in (client.score("own", MIXED), client.batch("own", "mixed.npy")):
        assert_same_results([each.to_dict() for each in results], expected)
    assert "N x D array" in server.score(NORMAL, detector="own").json()["detail"]

    triton = InferenceServerClient(f"127.0.0.1:{server.port}")
    (described,) = triton.get_model_metadata("own")["inputs"]
    given = InferInput(described["name"], MIXED.shape, described["datatype"]).set_data_from_numpy(MIXED)
    assert triton.infer("own", [given]).as_numpy("score") == pytest.approx(
        [each["score"] for each in expected], abs=0.01
    )
    assert (described["shape"], client.drift("own").count) == ([-1, 24], 6)
