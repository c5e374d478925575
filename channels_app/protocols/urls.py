"""The routes of the protocols, under an agent's address."""

from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("channels_app.protocols.openai.urls")),
]
