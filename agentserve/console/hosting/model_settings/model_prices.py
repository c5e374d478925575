"""The prices that an operator gives to models, on the page of model providers."""

from collections.abc import Mapping

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST
from pydantic import ValidationError

from agentserve.console.hosting.base import CHANGE_SECRETS
from agentserve.console.pages import principal, require
from agentserve.hosted_providers import PRICES_NAME
from agentserve.providers.pricing import price_setting
from agentserve.sdk.agent import Model, Price
from agentserve.secrets import actions
from agentserve.text.error_hints import reason
from agentserve.web.errors import Refusal


class PriceForm(forms.Form):
    model = forms.CharField(label="Model", max_length=500)
    input = forms.FloatField(label="Input", min_value=0)
    output = forms.FloatField(label="Output", min_value=0)
    cache_read = forms.FloatField(label="Cache read", min_value=0, required=False)
    cache_write = forms.FloatField(label="Cache write", min_value=0, required=False)

    def clean_model(self) -> str:
        try:
            model = Model(self.cleaned_data["model"])
        except ValidationError as invalid:
            raise forms.ValidationError(f"{reason(invalid.errors()[0])}.") from None
        if model.provider == "local" or "," in model.id:
            raise forms.ValidationError("name one model that is not local.")
        return model.id


def stored(slug: str) -> Mapping[str, Price]:
    return price_setting.parse(actions.plain_setting(PRICES_NAME, slug) or "")


@require_POST
def change(request: HttpRequest, slug: str = "") -> HttpResponse:
    require(request, CHANGE_SECRETS)
    prices, form = dict(stored(slug)), PriceForm(request.POST)
    if "remove" in request.POST:
        prices.pop(request.POST["remove"], None)
    elif form.is_valid():
        rates = {name: form.cleaned_data[name] for name in Price.model_fields}
        prices[form.cleaned_data["model"]] = Price(**rates)
    else:
        for field in form:
            for error in field.errors:
                messages.error(request, f"The price was not saved. {field.label}: {error}")
    if prices != stored(slug):
        text = price_setting.write(prices) or None
        try:
            actions.set_secrets(slug, {PRICES_NAME: text}, principal(request))
            messages.success(request, "Saved.")
        except Refusal as refusal:
            messages.error(request, str(refusal))
    return redirect("admin:providers", *filter(None, [slug]))
