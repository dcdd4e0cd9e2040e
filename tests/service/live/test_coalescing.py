import asyncio
from concurrent.futures import ThreadPoolExecutor

from oodflow_service.live.coalescing import Coalescer


def test_concurrent_calls_share_a_run_that_a_cancelled_one_does_not_stop():
    async def calls():
        grouped = Coalescer(lambda key, items: (key, items))
        first, *others = (asyncio.create_task(grouped(key, item)) for key, item in ("a1", "a2", "b3"))
        await asyncio.sleep(0)
        first.cancel()
        return [*await asyncio.gather(*others), await grouped("a", "4")]

    with ThreadPoolExecutor() as apart:  # the browser's tests leave a loop running in this thread
        assert apart.submit(asyncio.run, calls()).result() == [("a", ["1", "2"]), ("b", ["3"]), ("a", ["4"])]
