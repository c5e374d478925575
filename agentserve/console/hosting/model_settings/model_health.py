"""Says why an agent that loads still cannot answer. It sends no request to find out."""

from agentserve.loader import Project
from agentserve.providers import keys
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model
from agentserve.secrets.models import Secret
from sessions.models import Turn

_CAUSES = {
    "model_auth": "the model's provider refused its key",
    "model_quota": "the account at the model's provider has no quota left",
    "model_unavailable": "the model could not be reached",
}


def problem_of(project: Project) -> str:
    faults = [_missing_setting(model, project) for model in project.model.with_fallbacks()]
    return faults[0] if all(faults) else _last_failure(project)


def _missing_setting(model: Model, project: Project) -> str:
    try:
        if model.provider == "local":
            from agentserve.providers.local.sources import require_extra

            require_extra()
        else:
            keys.key_for(model, project.env)
            keys.headers_for(model, project.env)
    except ModelError as error:
        return str(error)
    return ""


def _last_failure(project: Project) -> str:
    """It counts until a turn completes, another generation goes live or a key is changed."""
    turns = Turn.objects.filter(agent=project.slug, direct=False).order_by("id")
    last = turns.filter(state=Turn.State.FAILED).last()
    if not (last and last.failure in _CAUSES and last.generation == project.generation):
        return ""
    secrets = Secret.objects.filter(agent__in=("", project.slug), updated_at__gt=last.created_at)
    if turns.filter(state=Turn.State.COMPLETED, id__gt=last.id).exists() or secrets.exists():
        return ""
    return f"Its last turn failed, because {_CAUSES[last.failure]}."
