import pytest
import torch

from oodflow.runtimes import cores
from support.pictures import assert_same_results, scenes


@pytest.fixture
def six_threads():
    torch.set_num_threads(6)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("count", "sizes", "threads"), [(1, [1], 1), (5, [2, 3], 1), (12, [4] * 3, 2), (13, [2, 2, 2, 2, 2, 3], 2)]
)
def test_rows_are_dealt_in_order_to_teams_that_share_the_threads(six_threads, count, sizes, threads):
    done = cores.side_by_side(lambda part: (part, torch.get_num_threads()), list(range(count)), 4, rows_a_thread=2)
    assert [row for part, _ in done for row in part] == list(range(count))
    assert [(len(part), given) for part, given in done] == [(size, threads) for size in sizes]
    assert torch.get_num_threads() == 6


def test_threads_change_no_score(demo, request):
    images = scenes(70)
    alone = [result.to_dict() for result in demo.score(images)]
    request.getfixturevalue("six_threads")
    assert_same_results([result.to_dict() for result in demo.score(images)], alone)
