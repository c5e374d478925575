"""A new table, or a new folder of the state root, must say what it holds of an end user."""

import re
from pathlib import Path

from django.apps import apps
from django.db.models import CASCADE

import agentserve
from agentserve.access.end_users.user_data import declared
from sessions.erasure.export import safe_name
from sessions.models import Session

NOTHING_OF_A_USER = {
    "about staff and services": (
        "auth.Group auth.Permission auth.User sessions.Session deployments.Token "
        "deployments.FirstCredential deployments.StaffPrincipal console.ReadyMadeGroup "
        "axes.AccessAttempt axes.AccessAttemptExpiration axes.AccessFailureLog axes.AccessLog "
        "notifications.Target deployments.SlackAccount console.OidcAccount"
    ),
    "about agents and nodes": (
        "contenttypes.ContentType deployments.Deployment deployments.Generation deployments.Secret "
        "deployments.SharedRoot deployments.NodeKeys connections.SharedConnection "
        "connections.SignIn connections.OAuthRecord agent_sessions.Node agent_sessions.Prompt "
        "channels_app.Lease schedules.Schedule schedules.Run deployments.Draft "
        "deployments.FileContent agent_sessions.SpendTotal"
    ),
    "an agent's own documents": (
        "knowledge.Collection knowledge.Document knowledge.Passage knowledge.VectorBlock "
        "knowledge.Removal"
    ),
    "jobs take ids of the server's own": "django_q.Task django_q.Schedule django_q.OrmQ",
    "keyed hashes, or a key that is not stored": "deployments.VisitorCount console.Press",
    "its principal is cleared as it finishes": "deployments.Erasure",
    "deleted with a declared row": "channels_app.Reach evals.StoredAttempt",
}
FOLDERS = {
    "erased with each session": {"workspaces", "held-files", "traces"},
    "what tools stored, which the manual names as out of reach": {"data"},
    "agents' code, repositories and locks": {"cache"},
}


def test_every_table_is_declared_or_holds_nothing_of_a_user():
    tables = {model._meta.label for model in apps.get_models() if not model._meta.proxy}
    tables -= {label for labels in NOTHING_OF_A_USER.values() for label in labels.split()}
    assert tables == {rows.model._meta.label for rows in declared()}


def test_every_folder_of_the_state_root_is_accounted_for():
    root, named = Path(agentserve.__file__).parents[1], set()
    for package in ("agentserve", "sessions", "channels_app", "evals"):
        for source in (root / package).rglob("*.py"):
            named |= set(re.findall(r'\bstate(?: / |\.joinpath\()"([\w-]+)"', source.read_text()))
    assert named == set().union(*FOLDERS.values())


def test_rows_that_are_said_to_go_with_their_session_do():
    for rows in declared():
        rows.model.objects.values(*rows.exported)  # It refuses a column that does not exist.
        model = rows.model
        for step in rows.session.split("__") if rows.session and model is not Session else ():
            field = model._meta.get_field(step)
            assert field.remote_field.on_delete is CASCADE
            model = field.related_model
        assert model is Session if rows.session else rows.of_user or rows.of_sessions
    assert len({rows.name for rows in declared()}) == len(declared())


def test_a_path_in_an_export_stays_in_its_folder_on_any_system():
    paths = ["../a", "/a", "..\\a", "C:a", "nul.txt", "a\nb", "notes/é.txt"]
    safe = ["._/a", "_/a", ".._a", "C_a", "_nul.txt", "a_b", "notes/é.txt"]
    assert [safe_name(path) for path in paths] == safe
