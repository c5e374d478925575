"""Keeps a conversation inside its model's context window, by summarising its older part.

A compaction is one event, so a crash leaves all of it or none.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from agentserve.loader import Project
from agentserve.providers.client import ModelClient
from agentserve.providers.context_window import summaries
from agentserve.providers.context_window.budget import ContextUsage
from agentserve.providers.context_window.cuts import Cut, cut
from agentserve.providers.context_window.sizes import clip, message_size
from agentserve.providers.types import Message, ModelError, Notice, Part, Reply
from agentserve.sdk.events import CompactionCompleted, Usage
from sessions.history.checkpoints import Checkpoint
from sessions.history.prompts import PromptVersion
from sessions.log.transaction import WithPrivate
from sessions.turns.files.requests import reports
from sessions.turns.journal import Journal
from sessions.turns.live_reply import LiveReply

_SUMMARY_ATTEMPTS = 4
_MAY_PASS = ("model_unavailable", "model_rate_limited", "model_quota", "model_auth")


@dataclass(slots=True)
class _Summary:
    text: str
    reply: Reply | None = None
    asked: dict[str, int] | None = None
    error: ModelError | None = None


class Compactor:
    """Serves one run of one turn."""

    def __init__(self, journal: Journal, models: ModelClient, project: Project) -> None:
        self.journal = journal
        self.models = models
        self.project = project
        self._put_off = False

    async def compact_if_needed(self, prompt: PromptVersion) -> bool:
        """Compact if the next request would leave too little for a reply. Return whether it did."""
        history, model = self.journal.history, self.project.model
        used = history.context_usage(prompt.size)
        window = await self.models.window(model, self.project.env, used.tokens)
        if window is None or history.just_compacted:
            return False
        budget = used.message_budget(model, window)
        if used.used_bytes <= budget or budget < used.min_budget:
            return False
        # While the request still fits, an outage is no reason to settle for a poorer summary.
        can_wait = used.tokens < window * 0.9
        if can_wait and self._put_off:
            return False
        return await self._compact(used, window, budget, "window", can_wait)

    async def recover(self, prompt: PromptVersion, overflow: ModelError) -> None:
        """Compact after a request was refused as too long, or raise if that cannot help."""
        history, model = self.journal.history, self.project.model
        used = history.context_usage(prompt.size)
        listed = await self.models.window(model, self.project.env, used.tokens)
        window = min(filter(None, [overflow.window, listed]), default=None)
        budget = used.used_bytes if window is None else used.message_budget(model, window)
        cannot_fit = window is not None and used.prompt_exceeds(window)
        if budget >= used.used_bytes:
            # The estimate was wrong, by an unknown amount. Each refusal takes a third off.
            budget = used.used_bytes * 2 // 3
        cannot_fit |= history.just_compacted and budget < used.min_budget
        budget = max(budget, used.min_budget)
        if cannot_fit or not await self._compact(used, window, budget, "overflow"):
            raise ModelError(
                overflow.code,
                f"{str(overflow).rstrip('.')}. A shorter conversation would not help: the "
                f"instructions and tools alone take about {used.prompt_tokens:,} tokens. Shorten "
                "them, offer fewer tools, or choose a model with a larger context window.",
            )

    async def _compact(
        self,
        used: ContextUsage,
        window: int | None,
        budget: int,
        reason: Literal["window", "overflow"],
        can_wait: bool = False,
    ) -> bool:
        history, began = self.journal.history, time.monotonic()
        plan = cut(history.compacted, history.recent, budget)
        summary = _Summary(history.compacted.summary)
        if plan.folded:
            readable = int((window or used.tokens) * used.density) - plan.summary_size
            summary = await self._summarise(plan, history.recent[: plan.folded], readable)
        if can_wait and summary.error and summary.error.code in _MAY_PASS:
            self._put_off = True
            return False
        compacted = replace(plan.compacted, summary=clip(summary.text, plan.summary_size))
        if plan.kept == history.recent and compacted.summary == history.compacted.summary:
            return False
        reply = summary.reply
        completed = CompactionCompleted(
            summary=compacted.summary,
            through_index=history.indexes[plan.folded - 1]
            if plan.folded
            else history.through_index,
            reason=reason,
            shortened=plan.shortened,
            tokens_before=used.tokens,
            tokens_after=used.tokens_with(sum(map(message_size, compacted.before(plan.kept)))),
            model=reply.model if reply and _is_summary(reply) else None,
            usage=reply.usage if reply else Usage(),
            cost_usd=reply.cost_usd if reply else 0,
            duration_ms=round((time.monotonic() - began) * 1000),
        )
        checkpoint = Checkpoint(
            request=compacted.request,
            quoted=compacted.quoted,
            kept=plan.kept,
            indexes=history.indexes[plan.folded :],
            seen=history.next_index,
            open_turns=dict(history.first_indexes),
            asked=summary.asked,
            had_files=history.had_files,
        )
        unread = reports(history.recent, plan.withheld)
        await self.journal.write(*unread, WithPrivate(completed, checkpoint.private()))
        return True

    async def _summarise(self, plan: Cut, folded: Sequence[Message], most: int) -> _Summary:
        earlier, length = plan.compacted.summary, plan.summary_size
        summary, live = _Summary(""), LiveReply(self.journal)
        model = summaries.summariser(self.project.model)

        def show(part: Part) -> None:
            if isinstance(part, Notice):
                live.add(part)

        show(Notice("Summarising the conversation so far, to fit the model's context window."))
        try:
            for _ in range(_SUMMARY_ATTEMPTS):
                request = summaries.summary_request(earlier, folded, most, length)
                try:
                    reply = await self.models.complete(model, request, self.project.env, show)
                except ModelError as error:
                    summary.error, most = error, message_size(request.messages[0]) // 2
                    if error.code == "context_overflow":
                        continue
                    show(Notice(f"The model wrote no summary. {error}"))
                else:
                    asked = {"folded": plan.folded, "most": most, "length": length}
                    summary = _Summary(reply.text.strip(), reply, asked)
                    if failure := reply.failure:
                        show(Notice(f"The model did not finish its summary. {failure}"))
                break
        finally:
            live.stop()
        await live.close()
        if not (summary.reply and _is_summary(summary.reply)):
            summary.text = summaries.without_a_model(earlier, folded, length)
        return summary


def _is_summary(reply: Reply) -> bool:
    """One that was cut off lacks its end, which is the latest news and what remains to do."""
    return bool(reply.text.strip()) and reply.finish_reason == "stop"
