"""django-unfold's settings. Django's settings import this, so it imports no model."""

from collections.abc import Callable
from typing import Any

from django.templatetags.static import static

_WEIGHTS = ("50", "100", "200", "300", "400", "500", "600", "700", "800", "900", "950")
_ZINC = "fafafa f4f4f5 e4e4e7 d4d4d8 a1a1aa 71717a 52525b 3f3f46 27272a 18181b 09090b"
# unfold writes text on dark pages in weight 500, so that one is lighter than the usual indigo.
_INDIGO = "eef2ff e0e7ff c7d2fe a5b4fc 939cfa 818cf8 4f46e5 4338ca 3730a3 312e81 1e1b4b"


def _scale(colors: str) -> dict[str, str]:
    return {weight: f"#{color}" for weight, color in zip(_WEIGHTS, colors.split(), strict=True)}


def _static(name: str) -> Callable[[object], str]:
    return lambda request: static(name)


UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "agentserve",
    "SITE_HEADER": "agentserve",
    "SITE_URL": None,
    "SITE_ICON": _static("agentserve/logo.svg"),
    "SITE_FAVICONS": [
        {"rel": "icon", "type": "image/svg+xml", "href": _static("agentserve/favicon.svg")}
    ],
    "BORDER_RADIUS": "6px",
    "COLORS": {"base": _scale(_ZINC), "primary": _scale(_INDIGO)},
    "STYLES": [_static("console/console.css")],
    "SCRIPTS": [
        _static("console/keyboard.js"),
        _static("agentserve/double_click.js"),
        _static("console/still_signed_in.js"),
    ],
    "SIDEBAR": {"navigation": "agentserve.console.navigation.sidebar"},
}
