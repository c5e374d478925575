"""The names of GitHub's webhook events and their actions."""

EVENT = "[a-z][a-z0-9_]{0,59}"

_THREAD = (
    "opened edited closed reopened assigned unassigned labeled unlabeled locked unlocked "
    "milestoned demilestoned"
)
_ACTIONS = {
    "pull_request": f"{_THREAD} synchronize ready_for_review converted_to_draft review_requested "
    "review_request_removed auto_merge_enabled auto_merge_disabled enqueued dequeued",
    "issues": f"{_THREAD} deleted pinned unpinned transferred typed untyped",
    "issue_comment": "created edited deleted",
    "pull_request_review_comment": "created edited deleted",
    "pull_request_review": "submitted edited dismissed",
    "check_suite": "completed requested rerequested",
    "check_run": "completed created rerequested requested_action",
    "workflow_run": "completed in_progress requested",
    "status": "success failure error pending",
}
ACTIONS = {event: actions.split() for event, actions in _ACTIONS.items()}
"""The events that have a handler of their own, each with its usual action first."""
