"""Queries that are asked again and again. Building one takes far longer than running it."""

from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from agentserve.web.sql import query

# Stands for the present in a query, until that is run.
_NOW = datetime(2001, 2, 3, 4, 5, 6, 7, UTC)


class PolledQuery:
    """Decorates a function of `now`, and of any further arguments, that builds a query.

    The function runs once for each set of those arguments. A call returns the rows as the database
    gives them, so only text and numbers are the same as the ORM's.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Any]]) -> None:
        self._build = build
        self._compiled = lru_cache(maxsize=16)(self._compile)

    def __call__(self, *arguments: Hashable) -> list[tuple[Any, ...]]:
        (sql, values, stand_in), now = self._compiled(*arguments), timezone.now()
        return query(sql, *[now if value == stand_in else value for value in values])

    def _compile(self, *arguments: Hashable) -> tuple[str, tuple[Any, ...], object]:
        sql, values = self._build(_NOW, *arguments).query.sql_with_params()
        return sql, tuple(values), connection.ops.adapt_datetimefield_value(_NOW)
