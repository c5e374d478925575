import asyncio

from sessions.turns.files.memory_budget import MemoryBudget
from tests.attachments.conftest import MB
from tests.end_users.conftest import on_a_loop


def test_large_requests_wait_for_room_in_order_and_a_photo_passes_them():
    async def run():
        budget, began, finish = MemoryBudget(), [], asyncio.Event()

        async def request(name, size):
            async with budget.holding(size):
                began.append(name)
                await finish.wait()

        sizes = {"a": 30 * MB, "b": 30 * MB, "stopped": 30 * MB, "c": 2 * MB, "photo": MB // 2}
        tasks = {name: asyncio.create_task(request(name, size)) for name, size in sizes.items()}
        await asyncio.sleep(0)
        assert began == ["a", "b", "photo"]
        tasks.pop("stopped").cancel()
        finish.set()
        await asyncio.gather(*tasks.values())
        assert began[3:] == ["c"]

    on_a_loop(run())
