import pytest
import torch

from oodflow.inputs.view import View
from oodflow.runtimes import cores
from oodflow.scoring.executor import Executor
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


@pytest.mark.parametrize("resolution", [288, 336, 384, 448, 512, 2048])
def test_one_photograph_gets_several_threads_at_any_resolution(inspector, six_threads, resolution):
    view = View(size=(2048, 2048), resolution=resolution)
    executor = Executor(inspector.network.spaces.values(), [], view, torch.device("cpu"))
    (threads,) = executor.share(lambda _: torch.get_num_threads(), [0])
    assert threads >= 4


def test_threads_change_no_score(demo, request):
    images = scenes(70)
    alone = [result.to_dict() for result in demo.score(images)]
    request.getfixturevalue("six_threads")
    assert_same_results([result.to_dict() for result in demo.score(images)], alone)
