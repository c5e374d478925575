"""Work that waits for a future leaves the pool's threads to others."""

import asyncio
import threading
from concurrent.futures import Future

import pytest

from agentserve.config import get_config
from agentserve.web.pool import in_pool, in_pool_by_steps


def doubled(future, waiting):
    waiting.release()
    yield future
    return 2 * future.result()


def test_more_steps_can_wait_than_there_are_threads():
    async def main():
        futures, waiting = (
            [Future() for _ in range(3 * get_config().request_threads)],
            threading.Semaphore(0),
        )
        tasks = [asyncio.create_task(in_pool_by_steps(doubled(each, waiting))) for each in futures]
        for _ in futures:
            assert await asyncio.to_thread(waiting.acquire, timeout=30)
        assert await in_pool(lambda: "free") == "free"
        for number, future in enumerate(futures[1:]):
            future.set_result(number)
        futures[0].set_exception(KeyError("refused"))
        assert await asyncio.gather(*tasks[1:]) == [2 * n for n in range(len(futures) - 1)]
        with pytest.raises(KeyError, match="refused"):
            await tasks[0]

    asyncio.run(main())


def test_steps_that_have_begun_run_to_their_end_when_the_caller_leaves():
    async def main():
        future, waiting, ended = Future(), threading.Semaphore(0), Future()

        def steps():
            ended.set_result((yield from doubled(future, waiting)))

        task = asyncio.create_task(in_pool_by_steps(steps()))
        assert await asyncio.to_thread(waiting.acquire, timeout=30)
        task.cancel()
        await asyncio.wait([task])
        future.set_result(4)
        assert await asyncio.to_thread(ended.result, 30) == 8

    asyncio.run(main())


def test_only_so_many_steps_are_begun_even_if_their_callers_leave():
    async def main():
        future, begun = Future(), []

        def steps():
            begun.append(1)
            yield future

        async def begin(count):
            tasks = [asyncio.create_task(in_pool_by_steps(steps())) for _ in range(count)]
            await asyncio.sleep(0)
            # Once every thread is here, the pool has done all that it was given before.
            here = threading.Barrier(get_config().request_threads)
            await asyncio.gather(*(in_pool(here.wait, 30) for _ in range(here.parties)))
            return tasks

        try:
            left = await begin(1000)
            most = len(begun)
            for task in left:
                task.cancel()
            await asyncio.wait(left)
            later = await begin(1000)
            assert len(begun) == most < 500
        finally:
            future.set_result(None)
        await asyncio.wait_for(asyncio.gather(*later), 30)
        assert len(begun) == most + 1000

    asyncio.run(main())
