"""Treats each call of an agent's code as Django treats a request.

Only a host whose agent names a Django project imports this.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django import db


class DjangoCalls:
    def plain(self, function: Callable[[], Any]) -> Any:
        """As under WSGI, a thread may keep its connection for `CONN_MAX_AGE`."""
        db.reset_queries()
        db.close_old_connections()
        try:
            return function()
        finally:
            db.close_old_connections()

    async def awaited(self, function: Callable[[], Awaitable[Any]]) -> Any:
        """As under ASGI, a call's queries have a thread of their own, and wait for no other's.

        That thread ends with the call, so its connections are closed whatever their age.
        """
        async with ThreadSensitiveContext():
            try:
                return await function()
            finally:
                await sync_to_async(db.connections.close_all)()
