"""Every right and token scope, and which kind of caller has which.

A new scope is a name in `Right` and a line in `SCOPES`. It needs no migration.
"""

from typing import Literal

# The rights that end in `_any` reach someone else's sessions.
Right = Literal[
    "chat",
    "tools",
    "approve",
    "users",
    "deploy",
    "unconfine",
    "metrics",
    "view_any",
    "continue_any",
    "delete_any",
    "any_generation",
    "view_evals",
    "run_evals",
    "delete_evals",
]

# The rights that a token can be given, each with the help that the admin's form shows for it.
SCOPES: dict[Right, str] = {
    "chat": "starts and uses its own sessions",
    "tools": "calls tools directly",
    "approve": "decides approvals",
    "users": "acts for end users, gives them tokens, exports and erases them",
    "deploy": "runs code on the server",
    "unconfine": "with deploy, runs that code with all the rights of the server",
    "metrics": "reads /metrics",
}
# The Django permission that gives a staff login each right.
STAFF_RIGHTS: dict[Right, str] = {
    "chat": "agent_sessions.add_session",
    "tools": "agent_sessions.add_session",
    "approve": "agent_sessions.decide_approval",
    "users": "deployments.manage_end_users",
    "deploy": "deployments.deploy",
    "unconfine": "deployments.unconfine",
    "view_any": "agent_sessions.view_session",
    "continue_any": "agent_sessions.change_session",
    "delete_any": "agent_sessions.delete_session",
    "view_evals": "evals.view_run",
    "run_evals": "evals.add_run",
    "delete_evals": "evals.delete_run",
}
# Each with the verb of its permission.
EVAL_RIGHTS: dict[Right, str] = {"view_evals": "view", "run_evals": "add", "delete_evals": "delete"}
# Those of the shared bearer token and of loopback callers. Anonymous callers lack `users`.
OPEN_RIGHTS: frozenset[Right] = frozenset({"chat", "tools", "approve", "users"})
# Those of a customer or a visitor, also under `--dev`.
END_USER_RIGHTS: frozenset[Right] = frozenset({"chat"})
# What `--dev` adds for a caller who may chat.
DEV_RIGHTS: frozenset[Right] = frozenset({"view_any", "continue_any", "delete_any"})
# A channel may give an eval's session another owner, and the eval still has to follow it.
JOB_RIGHTS: frozenset[Right] = OPEN_RIGHTS | {
    "view_any",
    "continue_any",
    "any_generation",
    "run_evals",
}
