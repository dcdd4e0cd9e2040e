"""What Python users have at hand."""

import copy
import io
import multiprocessing
import pickle

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from oodflow import OodflowError
from support.pictures import encoded, folder_of, scenes

IMAGES = scenes(4, seed=1)
TENSORS = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255
LABELLED = TensorDataset(TENSORS, torch.arange(4))


def scores(detector, images):
    return pytest.approx([result.score for result in detector.score(images)], abs=0.01)


def hub_set(paths):
    return datasets.Dataset.from_dict({"label": [0] * 4, "photo": paths}).cast_column("photo", datasets.Image())


FORMS = {
    "open files": lambda paths: [open(paths[0], "rb"), *(io.BytesIO(encoded(each)) for each in IMAGES[1:])],  # noqa: SIM115
    "Dataset": lambda _: LABELLED,
    "DataLoader": lambda _: DataLoader(LABELLED, 3),
    "named batches": lambda _: DataLoader([(each, "cat") for each in TENSORS], 2),
    "batches that are lists": lambda _: DataLoader(list(IMAGES), 2, collate_fn=list),
    "pairs": lambda paths: list(zip(paths, range(4), strict=True)),
    "tuples of images": lambda paths: ((IMAGES[0], paths[1]), tuple(paths[2:])),
    "column": lambda paths: pd.DataFrame({"path": paths})["path"],
    "Hugging Face": hub_set,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_scores(demo, tmp_path, form):
    paths = sorted(map(str, folder_of(tmp_path, IMAGES).iterdir()))
    assert [result.score for result in demo.score(FORMS[form](paths))] == scores(demo, IMAGES)


@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float16])
def test_short_floats(demo, kind):
    assert [result.score for result in demo.score(TENSORS.to(kind))] == scores(demo, TENSORS.to(kind).float())


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (DataLoader([{"pixels": each} for each in TENSORS]), "a dict .*'pixels'"),
        (pd.DataFrame({"path": ["a"]}), "a DataFrame .*'path'"),
        (io.StringIO(), "open as text"),
    ],
)
def test_what_is_not_images_is_named(demo, images, cause):
    with pytest.raises(OodflowError, match=cause):
        demo.score(images)


def test_normalised_values_are_named(demo):
    assert "Normalize" in demo.score((TENSORS - 0.45) / 0.22)[0].error
    assert "matrix of features" in demo.score(np.random.default_rng(0).normal(size=(100, 384)))[0].error
    with pytest.raises(OodflowError, match="Normalize"):
        type(demo).fit(((TENSORS - 0.45) / 0.22).repeat(5, 1, 1, 1))


def test_a_list_of_paths_as_windows_saves_it(demo, tmp_path):
    folder_of(tmp_path / "é", IMAGES)
    lines = ["é/00001.png", "", f'"{tmp_path}/é/00000.png"', "gone.png"]
    (listing := tmp_path / "list.txt").write_text("\r\n".join(lines), "utf-8-sig")
    *found, gone = demo.score(listing)
    assert ([result.score for result in found], gone.error) == (scores(demo, IMAGES[[1, 0]]), "no such file or folder")
    assert "not an image" in demo.score(io.BytesIO(listing.read_bytes()))[0].error
    listing.write_text("\r\n".join(lines), "utf-16")
    with pytest.raises(OodflowError, match="UTF-16"):
        demo.score(listing)


def test_results_make_a_table(demo):
    results = demo.score([*IMAGES, b"?"])
    table = pd.DataFrame(results)
    assert (list(table["score"][:4]), table["score"].dtype) == ([result.score for result in results[:4]], float)
    assert (table["spaces"][0], table["error"][4]) == (results[0].to_dict()["spaces"], results[4].error)
    assert list(table["verdict"]) == ["ood" if result.ood else "normal" for result in results[:4]] + ["error"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_detector_is_copied_and_works_in_a_forked_process(inspector, demo):
    for twin in (pickle.loads(pickle.dumps(inspector)), copy.deepcopy(inspector)):
        assert twin.score(IMAGES[:1]) == inspector.score(IMAGES[:1])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert [result.score for result in pool.apply_async(demo.score, [IMAGES]).get(120)] == scores(demo, IMAGES)
