"""Django's settings, derived from `agentserve.config`."""

import hashlib
import json
from datetime import timedelta
from pathlib import Path
from typing import Any

import dj_database_url
from pydantic import SecretStr

from agentserve import jobs, mail_settings, state
from agentserve.config import StartError, get_config
from agentserve.console import appearance
from agentserve.console.auth.oidc import django_settings as oidc

_config = get_config()
_package = Path(__file__).parent
# A wheel has the pages inside the package; a checkout has them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

DEBUG = False
SECRET_KEY = state.secret_key()
# The access policy checks `Host` wherever trust rests on it.
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "agentserve.urls"
ASGI_APPLICATION = "agentserve.asgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
DATA_UPLOAD_MAX_MEMORY_SIZE = _config.max_body_bytes

_oidc_apps, _oidc_middleware = oidc.apps_and_middleware(_config)

INSTALLED_APPS = [
    "unfold.apps.BasicAppConfig",
    "agentserve.console.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    *_oidc_apps,
    "django_htmx",
    "rest_framework",
    "agentserve.jobs.apps.JobsConfig",
    "agentserve.deployments",
    "agentserve.connections",
    "sessions",
    "agentserve.memory",
    "agentserve.knowledge",
    "channels_app",
    "channels_app.schedules",
    "channels_app.notifications",
    "evals",
    "evals.experiments",
    "agentserve.console",  # Last, because its groups need the permissions of all the others.
]

MIDDLEWARE = [
    "agentserve.console.double_submit.DoubleSubmitMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "agentserve.console.auth.dev_login.DevLoginMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "agentserve.web.errors.RefusalMiddleware",
    *_oidc_middleware,
    "axes.middleware.AxesMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["agentserve.console.model_names"],
            "libraries": {"playground": "agentserve.console.playground.tags"},
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

MEDIA_ROOT = state.create() / "archives"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]


def _storage(variable: str, setting: SecretStr | None, **local: object) -> dict[str, Any]:
    if not setting:
        return {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": local}
    try:
        storage = dict(json.loads(setting.get_secret_value()))
    except (ValueError, TypeError):
        storage = {}
    if "BACKEND" not in storage or storage.keys() - {"BACKEND", "OPTIONS"}:
        example = '{"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": {"bucket_name": "…"}}'
        raise StartError(f"{variable} must be JSON such as {example}.")
    return storage


STORAGES = {
    "default": _storage("AGENTSERVE_ARCHIVE_STORAGE", _config.archive_storage),
    "files": _storage(
        "AGENTSERVE_FILE_STORAGE", _config.file_storage, location=state.create() / "files"
    ),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}


def _database() -> dict[str, Any]:
    if not _config.database_url:
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": state.create() / state.DATABASE_FILE,
            "OPTIONS": {
                # A transaction that began by reading could not wait for the write lock.
                "transaction_mode": "IMMEDIATE",
                "timeout": 10,
                # The writer's statements differ by their number of rows.
                "cached_statements": 512,
                "init_command": (
                    "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
                ),
            },
        }
    url = _config.database_url.get_secret_value()
    if not url.startswith(("postgres://", "postgresql://")):
        raise StartError("DATABASE_URL must start with postgresql://. Unset it to use SQLite.")
    try:
        database = dict(dj_database_url.parse(url, conn_health_checks=True))
    except ValueError:
        raise StartError("DATABASE_URL is no valid URL. Percent-encode its password.") from None
    database.setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)  # type: ignore[attr-defined]
    # Such a cursor belongs to a session, and a pooler may give the next fetch to another.
    return database | {"DISABLE_SERVER_SIDE_CURSORS": True}


# Only a fixed set of threads uses the database, so each may keep its connection.
DATABASES = {"default": _database() | {"CONN_MAX_AGE": None}}

# Browsers share cookies between the ports of a host, so each server names its own.
_cookie = "agentserve_" + hashlib.sha256(b"cookie" + SECRET_KEY.encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"{_cookie}_session"
CSRF_COOKIE_NAME = f"{_cookie}_csrf"
TOKEN_COOKIE_NAME = f"{_cookie}_token"
if _config.public_url:
    CSRF_TRUSTED_ORIGINS = ["/".join(str(_config.public_url).split("/")[:3])]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _config.public_url.scheme == "https"

_mail = mail_settings.read(_config)
EMAIL_HOST, EMAIL_PORT = _mail.host, _mail.port
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = _mail.user, _mail.password
EMAIL_USE_TLS, EMAIL_USE_SSL = _mail.starttls, _mail.tls
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = _mail.sender

UNFOLD = appearance.UNFOLD
LOGIN_URL = LOGOUT_REDIRECT_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
    "agentserve.console.auth.dev_login.DevBackend",
]
SOCIALACCOUNT_ADAPTER = oidc.ADAPTER
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword", "UserAttributeSimilarity")
]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
# Behind a proxy everyone has one address, and a lock on the address alone would shut all out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_VERBOSE = False
AXES_ENABLE_ADMIN = False
AXES_LOCKOUT_CALLABLE = "agentserve.console.auth.lockout.page"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["agentserve.access.permissions.CallerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["agentserve.access.permissions.HasRight"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "agentserve.web.json.AlwaysJson",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "agentserve.web.errors.handle_api_exception",
}
SPECTACULAR_SETTINGS = {"OAS_VERSION": "3.1.0", "DISABLE_ERRORS_AND_WARNINGS": True}

Q_CLUSTER = {
    "name": "agentserve",
    "orm": "default",
    "workers": _config.job_workers,
    # The queue must hold every worker's job and its stop signal.
    "queue_limit": 2 * _config.job_workers,
    "timeout": jobs.DEFAULT_TIMEOUT,
    "retry": jobs.LONGEST_TIMEOUT + 300,
    "max_attempts": 1,
    "ack_failures": True,
    "catch_up": False,
    "scheduler": False,  # The supervisor fires schedules, with no cluster running.
    "daemonize_workers": False,  # A daemon may have no children.
    "recycle": 1,  # A job's imports, threads and memory end with it.
    "guard_cycle": 0.25,
    "poll": 0.1,
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"()": "agentserve.logs.TextFormatter"},
        "json": {"()": "agentserve.logs.JsonFormatter"},
    },
    "filters": {"setup": {"()": "agentserve.deployments.setup_notices.TerminalFilter"}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": _config.log_format,
            "filters": ["setup"],
        },
        "agents": {"class": "agentserve.deployments.runtime_logs.Recorder"},
    },
    "root": {"handlers": ["stderr", "agents"], "level": "WARNING"},
    "loggers": {
        "agentserve": {"level": "INFO"},
        # Under `agentserve dev`, news of routine jobs would bury the link that it prints.
        "agentserve.jobs": {"level": "WARNING" if _config.reload else "INFO"},
        "django": {"handlers": [], "level": "ERROR"},
    },
}
