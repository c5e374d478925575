"""The supervisor's count of each worker's connections, over real sockets and with no workers."""

import asyncio
import socket
from contextlib import ExitStack
from types import SimpleNamespace

from agentserve.server.workers.balancer import Balancer
from agentserve.server.workers.child import Child
from agentserve.server.workers.wire import Status, Wire


async def shares_after_a_late_report(stack):
    children, ends, following = {}, {}, []
    for number in 1, 2:
        pairs = [map(stack.enter_context, socket.socketpair()) for _ in range(2)]
        ours, ends[number] = [await Wire.open(*sockets) for sockets in zip(*pairs, strict=True)]
        stack.callback(ours.close)
        stack.callback(ends[number].close)
        children[number] = Child(number, SimpleNamespace(), ours)
        following.append(asyncio.create_task(children[number].follow(print)))
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    balancer = Balancer(listener, children)

    async def report_nothing(number):
        children[number].started.clear()
        ends[number].send("status", Status(connections=0, received=0, slot=number, problems=[]))
        await children[number].started.wait()

    def connect(count):
        for _ in range(count):
            stack.enter_context(socket.create_connection(listener.getsockname()))
        balancer.open()

    await report_nothing(1)
    await report_nothing(2)
    connect(10)
    await report_nothing(1)
    connect(10)
    balancer.close()
    for task in following:
        task.cancel()
    return [len([*map(stack.enter_context, end.arrived_connections())]) for end in ends.values()]


def test_a_report_that_crosses_a_burst_does_not_bring_its_worker_more_than_its_share():
    async def run():
        with ExitStack() as stack:
            return await shares_after_a_late_report(stack)

    assert asyncio.run(run()) == [10, 10]
