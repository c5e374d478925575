from django.urls import path

from agentserve.console.playground import token_cookie, views

server_patterns = [
    path("", views.index),
    path("playground/sign-in", token_cookie.sign_in, name="playground-sign-in"),
    path("playground/sign-out", token_cookie.sign_out, name="playground-sign-out"),
]

agent_patterns = [
    path("playground", views.agent_page, name="playground"),
    path("playground/sessions", views.sessions),
    path("playground/entries", views.entries),
    path("playground/step", views.step),
    path("playground/evals", views.eval_runs),
]

last_pattern = path("<slug:slug>", views.agent_root)
