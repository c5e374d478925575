from django.conf import settings
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from . import chat, views

urlpatterns = [
    path("", views.orders, name="orders"),
    path("sign-in", LoginView.as_view(extra_context={"trying": settings.DEBUG}), name="sign-in"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("refunds/<int:number>/photo", views.photo, name="photo"),
    path("chat-token", chat.chat_token, name="chat-token"),
]
