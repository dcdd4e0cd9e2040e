"""A bank that is searched through its index, against the same bank searched in full."""

import pytest
import torch
from torch.nn.functional import normalize

from oodflow.scoring.network import load_weights
from oodflow.signals.bank import BankConfig, MemoryBank
from oodflow.signals.base import Observations
from oodflow.signals.inverted_index import IndexConfig


def surface(*shape, seed, spread=1.0):
    """Unit vectors that, like patches, vary in few ways."""
    ways = torch.randn(4, 32, generator=torch.Generator().manual_seed(0))
    amounts = torch.randn(*shape, 3, generator=torch.Generator().manual_seed(seed))
    return normalize(ways[0] + spread * (amounts @ ways[1:]).sin(), dim=-1)


def bank_of(offered, list_length=None):
    index = IndexConfig(clusters=64, list_length=list_length) if list_length else None
    bank = MemoryBank(BankConfig(size=6000, components=16, nearest=8, index=index))
    rows = torch.arange(len(offered))
    bank.fit(offered.half(), Observations({}, rows, rows % 5, 0 * rows, rows))
    return bank


@pytest.mark.parametrize("spread", [1, 0.02])
def test_a_tenth_of_the_bank_gives_most_patches_their_full_distance(spread):
    offered = surface(20, 400, seed=1, spread=spread)
    patches = surface(500, seed=2, spread=spread)
    bank = bank_of(offered, 600)
    assert bank.index.lists.shape == (64, 600)
    same = torch.isclose(bank(patches, rows=64).distances, bank_of(offered)(patches).distances, rtol=0.02, atol=0)
    assert same.float().mean() > 0.9


@pytest.mark.parametrize("patches_an_image", [2, 50])
def test_lists_that_hold_the_whole_bank_change_nothing_for_hidden_or_taught_patches(patches_an_image):
    offered = surface(10, patches_an_image, seed=1)
    marks = -surface(7, seed=3)
    patches = torch.cat([offered.flatten(0, 1), marks])
    hidden = torch.arange(len(patches)) // patches_an_image
    found = []
    for bank in (bank_of(offered), bank_of(offered, 600)):
        bank.learn([(1, marks)])
        found.append(bank(patches, hidden, rows=16))
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


def test_a_lesson_is_found_from_every_cluster_and_moves_no_untaught_distance():
    bank = bank_of(surface(20, 400, seed=1), 600)
    marks = normalize(torch.randn(300, 32, generator=torch.Generator().manual_seed(4)))
    before = bank(marks).distances
    bank.learn([(1, marks)])
    after = bank(marks)
    torch.testing.assert_close(after.distances, before, atol=1e-4, rtol=0)
    assert after.taught_distances.max() < before.min() / 10


def test_it_gives_the_same_in_slices_after_loading_and_in_an_export():
    bank = bank_of(surface(20, 400, seed=1), 600)
    bank.learn([(1, -surface(7, seed=3))])
    patches = surface(300, seed=2)
    loaded = MemoryBank(bank.config)
    load_weights(loaded, bank.state_dict())
    exported = torch.export.export(bank, (patches,), strict=False).module()
    for found in (bank(patches, rows=7), loaded(patches), exported(patches)):
        torch.testing.assert_close(found, bank(patches), atol=1e-4, rtol=0)


def test_a_bank_of_equal_patches_can_be_searched():
    usual, flaw = surface(2, seed=1)
    near, far = bank_of(usual.expand(10, 50, -1), 600)(torch.stack([usual, flaw])).distances
    assert near < 1e-5
    assert float(far) == pytest.approx(float(1 - usual @ flaw), abs=1e-3)
