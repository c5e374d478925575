import asyncio
import io
import threading

from django.http import HttpResponse

from agentserve.web.pooled_handler import SPOOLED_BODY, DjangoBridge
from agentserve.web.spooled_bodies import LARGE_BYTES, reading_spooled_bodies
from tests.end_users.conftest import on_a_loop
from tests.servers import eventually


def test_only_two_large_bodies_leave_the_disk_at_a_time_and_small_ones_pass_them():
    bodies = [io.BytesIO(bytes([n]) * 2 * LARGE_BYTES) for n in range(20)]
    in_views, seen, go_on = [], {}, threading.Event()

    class Bridge(DjangoBridge):
        def get_response(self, request):
            if body := request.body:
                in_views.append(body[0])
                assert go_on.wait(60)
                seen[body[0]] = len(body)
            return HttpResponse()

    async def receive():
        return {"type": "http.request", "body": b""}

    async def send(message):
        pass

    async def upload():
        serve = reading_spooled_bodies(Bridge())
        scope = {"type": "http", "method": "POST", "path": "/", "headers": []}
        large = asyncio.gather(*(serve(scope | {SPOOLED_BODY: b}, receive, send) for b in bodies))
        await asyncio.to_thread(eventually, lambda: len(in_views) == 2)
        await serve(scope, receive, send)
        unread = sum(not body.closed and body.tell() == 0 for body in bodies)
        go_on.set()
        await large
        return unread

    assert on_a_loop(upload()) == 18
    assert seen == dict.fromkeys(range(20), 2 * LARGE_BYTES)
