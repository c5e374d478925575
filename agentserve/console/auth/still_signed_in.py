"""Lets a page check its sign-in before it sends a form. The admin turns strangers away first."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token


def check(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"csrfToken": get_token(request)})
