"""A call of a tool that the sender's app runs. It parks the turn as a question does."""

from agentserve.sdk.events import Action, ActionResult, QuestionRequested
from sessions.history.turn_state import TurnState
from sessions.lifecycle import call_results
from sessions.turns.calls.tool_steps import WaitingCall


def plan(turn: TurnState, action: Action) -> ActionResult | WaitingCall | None:
    """Return None if the turn's message brought no such tool."""
    if all(tool.name != action.tool_name for tool in turn.client_tools):
        return None
    if not isinstance(action.input, dict):
        why = "The call did not run. The input must be a JSON object."
        return call_results.result(action, "failed", why)
    question = f"What is the result of {action.tool_name}, which the sender's app runs?"
    ask = QuestionRequested(
        call_id=action.call_id, question=question, options=[], client_call=action
    )
    return WaitingCall(action, ask, "question")
