"""Checks that the nodes of a database share one state root and one set of keys.

The state root has a name in a file, and the database holds the name of its own. Keys have no such
record, because they change on purpose: those of the node that has run longest count.
"""

import asyncio
import logging
import socket
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.crypto import salted_hmac

from agentserve import node_health, state
from agentserve.config import StartError, get_config
from agentserve.deployments.models import NodeKeys, SharedRoot
from agentserve.secrets import encryption
from agentserve.secrets.store import secret_store
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool

logger = logging.getLogger("agentserve.cluster")

_ADOPT = "agentserve manage adopt_state_root"


class ClusterChecks:
    """Updates `node_health.faults`, and the `problems` that operators see."""

    def __init__(self, node: str, problems: dict[str, str]) -> None:
        self._node, self._problems = node, problems
        self._reading: asyncio.Future[str] | None = None
        self._joined = False
        self._started_in_another = ""

    async def start(self) -> None:
        if get_config().database_url:
            state.name_root()
            await self._check()
            if node_health.STATE_ROOT in node_health.faults:
                self._started_in_another = state.root_name()

    async def run(self) -> None:
        while get_config().database_url:
            await asyncio.sleep(get_config().lease_seconds / 5)
            try:
                await self._check()
            except DATABASE_DOWN:
                pass  # The runner reports an outage.
            except Exception:
                logger.exception("The state root and the keys could not be checked")

    async def leave(self) -> None:
        if self._joined:
            await in_pool(self._delete_own_keys)

    async def _check(self) -> None:
        # A lost network filesystem may never answer, and must then hold one thread at most.
        if self._reading is None or self._reading.done():
            self._reading = asyncio.ensure_future(asyncio.to_thread(state.root_name))
        reading = self._reading
        # Twice, because a process that wakes from a pause finds the first wait over at once.
        for _ in range(2):
            await asyncio.wait([reading], timeout=get_config().lease_seconds / 2)
        self._report(await in_pool(self._faults, reading.result() if reading.done() else ""))

    def _faults(self, name: str) -> dict[str, str]:
        fault = _of_root(name)
        if not fault and self._started_in_another not in ("", name):
            # Its lock and its key are those of the folder that the mount now covers.
            fault = "This node started before the cluster's state root was mounted. Restart it."
        if fault:
            self._delete_own_keys()  # Its key files are not the cluster's either.
            return {node_health.STATE_ROOT: fault}
        return self._of_keys()

    def _of_keys(self) -> dict[str, str]:
        given, held = encryption.given_keys(), encryption.keys()
        mine = {
            "secret_key": _digest(settings.SECRET_KEY),
            # A key file is left out here: nodes share it, and a rotation changes it under them.
            "encrypts": _digest(given[0] if given else settings.SECRET_KEY.strip()),
            "decrypts": [_digest(key) for key in held],
        }
        first = {} if self._joined else {"since": Now()}
        row = {"host": socket.gethostname(), "seen_at": Now(), **mine, **first}
        NodeKeys.objects.update_or_create(row, row | {"since": Now()}, node=self._node)
        if not self._joined:
            NodeKeys.objects.filter(seen_at__lt=timezone.now() - timedelta(days=1)).delete()
        self._joined = True
        lease = timedelta(seconds=get_config().lease_seconds)
        oldest = NodeKeys.objects.filter(seen_at__gt=Now() - lease).order_by("since").first()
        if oldest is None:
            return {}
        other = f"node {oldest.node} on {oldest.host}, which has run longest"
        if oldest.secret_key != mine["secret_key"]:
            advice = "Give every node the same one."
            return {"keys": f"This node's AGENTSERVE_SECRET_KEY is not that of {other}. {advice}"}
        if oldest.encrypts not in mine["decrypts"] or mine["encrypts"] not in oldest.decrypts:
            advice = "Give every node the same AGENTSERVE_ENCRYPTION_KEYS."
            return {"keys": f"This node and {other}, cannot read each other's secrets. {advice}"}
        return {}

    def _delete_own_keys(self) -> None:
        try:
            NodeKeys.objects.filter(node=self._node).delete()
        except DATABASE_DOWN:
            return  # The row ages out.
        self._joined = False

    def _report(self, faults: dict[str, str]) -> None:
        if faults != node_health.faults:
            for fault in faults.values():
                logger.error("%s Until then it runs no turns, handlers or jobs.", fault)
            if not faults:
                logger.info("This node now shares the cluster's state root and keys.")
            node_health.faults = faults
        said = list(faults.values())
        if secret_store.unreadable and not faults:
            names = ", ".join(secret_store.unreadable)
            said.append(f"No key of this node decrypts {names}. Add the key, or set the value.")
        if said:
            self._problems["sharing"] = " ".join(said)
        else:
            self._problems.pop("sharing", None)


def adopt() -> bool:
    """Make this process's state root the cluster's. Return whether it was another before."""
    state.name_root()
    if not (name := state.root_name()):
        raise StartError(f"Cannot read {get_config().state / state.NAME_FILE}. Check its rights.")
    with transaction.atomic():
        before = SharedRoot.objects.values_list("name", flat=True).first()
        SharedRoot.objects.update_or_create(_described(name), pk=1)
    return before not in (None, name)


def _of_root(name: str) -> str:
    root = get_config().state
    if not name:
        return (
            f"This node cannot read {root / state.NAME_FILE}, so it has lost its state root. "
            "Mount the shared filesystem there again."
        )
    shared, _ = SharedRoot.objects.get_or_create(_described(name), pk=1)
    if shared.name == name:
        return ""
    return (
        f"This node lacks the cluster's workspaces: its state root {root} is not the one that the "
        f"database was first used with, {shared.path} on {shared.host}. Mount that one here, or "
        f"if it is gone for good, run `{_ADOPT}`."
    )


def _described(name: str) -> dict[str, str]:
    return {"name": name, "path": str(get_config().state), "host": socket.gethostname()}


def _digest(key: str) -> str:
    return salted_hmac("agentserve.sharing", "", key, algorithm="sha256").hexdigest()[:16]
