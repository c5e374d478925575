"""Keeps the server's own exceptions, in case the agent's code passes one on."""

import itertools

from agentserve.host.errors import Failure

_KEPT = 64


class KeptErrors:
    def __init__(self) -> None:
        self._errors: dict[int, BaseException] = {}
        self._numbers = itertools.count(1)

    def describe(self, error: BaseException) -> Failure:
        failure = Failure.of(error, with_traceback=False)
        if isinstance(error, Exception):
            failure.origin = next(self._numbers)
            self._errors[failure.origin] = error
            self._errors.pop(failure.origin - _KEPT, None)
        return failure

    def rebuild(self, failure: Failure) -> BaseException:
        return failure.exception(self._errors.pop(failure.origin, None))

    def clear(self) -> None:
        self._errors.clear()
