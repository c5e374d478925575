"""Keeps a form that was opened before a colleague's change from undoing that change."""

import json
from contextlib import suppress
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from agentserve.console.conditional_get import fingerprint

_NAME = "opened_with"
_MOST_CHARS = 400


class KeepsOthersChanges(forms.BaseForm):
    """Its `initial` must be what is stored now, and its page must hold `{{ form.opened_with }}`.

    A field that only the colleague changed keeps their value. One that both changed is refused
    once, with their value shown.
    """

    def opened_with(self) -> SafeString:
        digests = {name: self._digest(name, self._stored(name)) for name in self._watched()}
        return format_html('<input type="hidden" name="{}" value="{}">', _NAME, json.dumps(digests))

    def full_clean(self) -> None:
        conflicts = self._take_others_changes() if self.is_bound else []
        super().full_clean()
        for name in conflicts:
            stored = self._stored(name)
            shown = f" to “{Truncator(stored).chars(_MOST_CHARS)}”" * isinstance(stored, str)
            self.add_error(
                name,
                f"Someone changed this{shown} after you opened the page. "
                "Save again to replace their change with yours, or reload to keep theirs.",
            )

    def _take_others_changes(self) -> list[str]:
        try:
            opened = dict(json.loads(self.data.get(_NAME, "{}")))
        except (TypeError, ValueError):
            opened = {}
        conflicts = []
        for name in (name for name in self._watched() if name in opened):
            stored, typed = self._stored(name), self._digest(name, self[name].data)
            if self._digest(name, stored) in (opened[name], typed):
                continue
            values = stored if isinstance(stored, list) else [] if stored is None else [stored]
            has_rows = any(isinstance(value, dict) for value in values)
            if typed == opened[name] and not has_rows and isinstance(self.data, QueryDict):
                self.data = data = self.data.copy()
                data.setlist(name, [str(value) for value in values])
            else:
                conflicts.append(name)
        return conflicts

    def _watched(self) -> list[str]:
        """A field of several inputs is a time, such as the last login, that nobody edits."""
        return [
            name
            for name, field in self.fields.items()
            if not (field.disabled or isinstance(field, forms.MultiValueField))
        ]

    def _stored(self, name: str) -> Any:
        field = self.fields[name]
        return field.prepare_value(self.get_initial_for_field(field, name))

    def _digest(self, name: str, value: Any) -> str:
        """A stored value and the same one as a browser sends it have one digest."""
        if not isinstance(field := self.fields[name], forms.ModelChoiceField):
            with suppress(forms.ValidationError):
                value = field.to_python(value)
        if isinstance(value, list):
            value = sorted(map(str, value))
        return fingerprint("" if value in (None, []) else str(value).replace("\r\n", "\n"))[:8]
