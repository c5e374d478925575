from django.db import models


class ReadyMadeGroup(models.Model):
    """What a shipped group was given, so that an upgrade undoes no administrator's edit."""

    name = models.CharField(primary_key=True, max_length=150)
    group = models.OneToOneField("auth.Group", models.SET_NULL, null=True, related_name="+")
    granted = models.JSONField(default=list)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class Press(models.Model):
    """A press of a button that has reached a node. See `agentserve.console.double_submit`."""

    digest = models.CharField(primary_key=True, max_length=64)
    answer = models.TextField(blank=True, help_text="Encrypted. Empty while the request runs.")
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest


class OidcAccount(models.Model):
    """Says which staff account a person at an OpenID Connect provider is."""

    user = models.ForeignKey("auth.User", models.CASCADE, related_name="oidc_accounts")
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)
    groups = models.ManyToManyField(
        "auth.Group", related_name="+", help_text="Those that the claim last named."
    )

    class Meta:
        default_permissions = ()
        verbose_name = "single sign-on account"
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_account_per_subject")
        ]

    def __str__(self) -> str:
        return self.subject
