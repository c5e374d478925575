"""Staff sign-in through an OpenID Connect provider. Only `views` imports django-allauth."""
