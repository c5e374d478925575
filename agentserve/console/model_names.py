"""The template filter `full_model_id`, which every page has."""

from django import template

from agentserve.providers.local.sources import full_id

register = template.Library()
register.filter("full_model_id", full_id)
