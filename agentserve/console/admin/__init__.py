"""Every ModelAdmin. Importing a module registers its own."""

from agentserve.console.admin import (  # noqa: F401
    approvals,
    audit,
    deliveries,
    end_users,
    memory,
    notifications,
    reminders,
    schedules,
    sessions,
    tokens,
    turns,
    users,
)
