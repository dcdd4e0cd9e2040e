import gc

import pytest
import torch

from oodflow import Store
from oodflow_worker.child.footprint import footprint, total_bytes
from oodflow_worker.child.model_cache import ModelCache


@pytest.fixture
def versions(tmp_path, demo, monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow among the objects of a whole test run
    monkeypatch.setattr(gc, "freeze", lambda: None)
    store = Store(tmp_path)
    weights = demo.weights()
    return store, [store.open(f"a@{store.add('a', demo.record, weights, promote=True)}") for _ in range(10)]


def test_memory_and_not_a_count_bounds_the_cache(versions):
    store, opened = versions
    roomy = ModelCache(store, "cpu", None)
    models = [roomy.take(each) for each in opened]
    assert [roomy.loaded(each.key) for each in opened] == models
    assert not roomy.is_full

    tight = ModelCache(store, "cpu", 2.5 * total_bytes([footprint(models[0])]) / 2**20)
    for index in (0, 1, 0, 2):
        tight.take(opened[index])
    assert [bool(tight.loaded(each.key)) for each in opened[:3]] == [True, False, True]
    assert tight.is_full


def test_a_footprint_holds_all_weights_and_counts_what_is_shared_once(demo):
    assert sum(footprint(demo).values()) > sum(each.nbytes for each in demo.weights().values())
    network = torch.nn.Linear(4096, 4096)
    first = footprint({"network": network})
    second = footprint([network, network.weight[:10]])
    assert 64 * 2**20 < total_bytes([first]) < total_bytes([first, second]) < 1.2 * total_bytes([first])
