import os

SECRET_KEY = "only-for-tests"
INSTALLED_APPS = [
    "sessions",
    "shop",
]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": os.environ["DATABASE_FILE"],
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
# It disables the loggers that exist, and replaces the root's handlers.
LOGGING = {
    "version": 1,
    "handlers": {"nowhere": {"class": "logging.NullHandler"}},
    "root": {"handlers": ["nowhere"], "level": "ERROR"},
}
