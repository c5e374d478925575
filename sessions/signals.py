"""How later apps take part in a session's changes, in every process. Their `apps.py` connects."""

from django.dispatch import Signal

committing = Signal()
"""Sent with `tx` as each of the writer's transactions ends, to store rows with its events."""

enrolling = Signal()
"""Sent in the writer with a new session's `log`, its `project` and the `eligible` experiments."""

sparing = Signal()
"""Sent by retention with its `cutoff`. A receiver returns a filter of sessions that must stay."""

expiring = Signal()
"""Sent by retention with its `cutoff`. A receiver erases its own rows that are older."""

signing_in = Signal()
"""Sent in the writer when a visitor signs in, with `tx`, the `agent` and the `session_ids`.

`renamed` maps each of the visitor's principals, its own and the one that peers see, to the new one.
"""

approval_requested = Signal()
"""Sent in the writer with `tx` and the new `approval`. A question sends none of these three."""

approval_changed = Signal()
"""Sent likewise when someone has approved, and perhaps edited, a request that needs more people."""

approval_settled = Signal()
"""Sent likewise when a request has been approved, denied, cancelled or left to expire."""
