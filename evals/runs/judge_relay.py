"""Lets confined evals, which have no key, have the process that started them ask the judge.

A question is a report on the child's standard output, and its answer a line on standard input.
"""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from agentserve.masking.maskers import mask
from agentserve.sdk.agent import Model
from agentserve.text.error_hints import summarise
from evals.judges import JudgeReply, NoVerdict, ask_model

# By their numbers. Whoever reads standard input sets the answers.
Questions = dict[int, Future[Mapping[str, Any]]]


class JudgeRelay:
    """The child's end."""

    def __init__(self, report: Callable[..., None], waiting: Questions) -> None:
        self._report, self._waiting, self._numbers = report, waiting, itertools.count()

    async def ask(self, model: Model, question: str) -> JudgeReply:
        number = next(self._numbers)
        waiting = self._waiting.setdefault(number, Future())
        waiting.set_running_or_notify_cancel()  # So that a late answer can still be set.
        settings = model.model_dump(mode="json", exclude_defaults=True)
        self._report(judge={"number": number, "model": settings, "question": question})
        answer = await asyncio.wrap_future(waiting)
        if "error" in answer:
            raise NoVerdict(answer["error"])
        return JudgeReply(*answer["reply"])


def answer(asked: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """The parent's end. It blocks until the model has answered."""
    try:
        model, question = Model.model_validate(asked["model"]), str(mask(asked["question"]))
        return {"number": asked["number"], "reply": asyncio.run(ask_model(model, question, env))}
    except Exception as error:
        why = str(error) if isinstance(error, NoVerdict) else summarise(error)
        return {"number": asked["number"], "error": mask(why)}
