import pytest
import torch

from oodflow.runtimes.linear import largest


@pytest.mark.parametrize("length", [9, 361, 3000, 16_007, 50_000])
@pytest.mark.parametrize("count", [1, 6, 9])
def test_the_largest_values_are_those_of_a_plain_topk(length, count):
    values = torch.randn(20, length, generator=torch.Generator().manual_seed(length), dtype=torch.float64)
    values[0] = -values[0].abs()  # so that padding with zeros would show
    values[1, :: length // 9] += 10  # so that several of the largest share a block
    found, places = largest(values, count)
    assert torch.equal(found, values.topk(count).values)
    assert torch.equal(places, values.topk(count).indices)
