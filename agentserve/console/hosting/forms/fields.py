"""The kinds of field that the hosting pages' forms are made of, in unfold's widgets."""

from typing import Any

from django import forms
from unfold import widgets

_LITERAL = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}


def line(label: str, help_text: str = "", example: str = "", **options: Any) -> forms.CharField:
    """It has no `maxlength`, with which a browser would cut pasted text without a word."""
    widget = widgets.UnfoldAdminTextInputWidget(_LITERAL | {"placeholder": example})
    options = {"required": False} | options
    return forms.CharField(label=label, help_text=help_text, widget=widget, **options)


def password(label: str, help_text: str = "") -> forms.CharField:
    """A value that is never sent back."""
    widget = widgets.UnfoldAdminPasswordWidget({"autocomplete": "new-password"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def tick(label: str) -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False, widget=widgets.UnfoldBooleanWidget)
