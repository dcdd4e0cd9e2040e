import asyncio

import pytest

from oodflow_service.live.backlog import Backlog, BatchKey, Request, Waiting
from oodflow_worker.messages import Upload


@pytest.mark.parametrize(("images_a_second", "size"), [(1000, 128), (50, 20), (1, 2)])
def test_waiting_requests_are_gathered_into_what_a_worker_scores_in_a_moment(images_a_second, size):
    async def task():
        backlog = Backlog()
        key = BatchKey("shop@1", 0.01, explain=False)
        backlog.pace.learn(key, images_a_second, 1)
        frame = Upload("1080p.jpg", bytes(340_000))
        for number in range(300):
            backlog.add([Waiting(Request(str(number), key, f"camera-{number % 7}", deadline=0), frame)])
        return backlog.take(most_requests=150)

    assert len(asyncio.run(task())) == size
