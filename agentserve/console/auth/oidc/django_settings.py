"""What Django's settings gain when an issuer is set. They import this, so it imports no model."""

from importlib.util import find_spec

from agentserve.config import Config, StartError

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")

ADAPTER = "agentserve.console.auth.oidc.views.Adapter"


def apps_and_middleware(config: Config) -> tuple[list[str], list[str]]:
    if not (issuer := config.oidc_issuer):
        return [], []
    # The provider's answers are trusted because of the connection that they arrive on.
    if issuer.scheme != "https" and issuer.host not in _LOOPBACK:
        raise StartError("AGENTSERVE_OIDC_ISSUER must start with https://.")
    if not config.oidc_client_id:
        raise StartError("AGENTSERVE_OIDC_ISSUER needs AGENTSERVE_OIDC_CLIENT_ID as well.")
    if not find_spec("allauth"):
        raise StartError("AGENTSERVE_OIDC_ISSUER needs agentserve's `oidc` extra.")
    apps = ["allauth", "allauth.account", "allauth.socialaccount"]
    return apps, ["allauth.account.middleware.AccountMiddleware"]
