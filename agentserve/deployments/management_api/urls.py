from django.urls import path

from agentserve.deployments.management_api import (
    deployments,
    generations,
    info,
    logs_and_audit,
    secrets,
)

_DEPLOYMENT = "v1/deployments/<str:slug>"
_GENERATION = f"{_DEPLOYMENT}/generations/<int:number>"
# Agents that are mounted from disk have secrets and logs too.
_AGENT = "v1/agents/<str:slug>"

urlpatterns = [
    path("v1/whoami", info.WhoamiView.as_view()),
    path("v1/management/openapi.json", info.OpenApiView.as_view()),
    path("v1/deployments", deployments.DeploymentsView.as_view()),
    path(_DEPLOYMENT, deployments.DeploymentView.as_view()),
    path(f"{_DEPLOYMENT}/git", deployments.GitView.as_view()),
    path(f"{_DEPLOYMENT}/form", deployments.FormView.as_view()),
    path(f"{_DEPLOYMENT}/upload", deployments.UploadView.as_view()),
    path(f"{_DEPLOYMENT}/redeploy", deployments.RedeployView.as_view()),
    path(f"{_DEPLOYMENT}/rollback", deployments.RollbackView.as_view()),
    path(f"{_DEPLOYMENT}/stop", deployments.StopView.as_view()),
    path(f"{_DEPLOYMENT}/start", deployments.StartView.as_view()),
    path(f"{_DEPLOYMENT}/gate", deployments.GateView.as_view()),
    path(f"{_DEPLOYMENT}/confinement", deployments.ConfinementView.as_view()),
    path(f"{_DEPLOYMENT}/rotate-token", deployments.RotateTokenView.as_view()),
    path(f"{_DEPLOYMENT}/diff", generations.DiffView.as_view()),
    path(f"{_DEPLOYMENT}/generations", generations.GenerationsView.as_view()),
    path(_GENERATION, generations.GenerationView.as_view()),
    path(f"{_GENERATION}/log", generations.BuildLogView.as_view()),
    path(f"{_GENERATION}/export", generations.ExportView.as_view()),
    path(f"{_AGENT}/secrets", secrets.AgentSecretsView.as_view()),
    path(f"{_AGENT}/secrets/<str:name>", secrets.AgentSecretView.as_view()),
    path(f"{_AGENT}/logs", logs_and_audit.LogsView.as_view()),
    path("v1/secrets", secrets.SharedSecretsView.as_view()),
    path("v1/secrets/<str:name>", secrets.SharedSecretView.as_view()),
    path("v1/audit", logs_and_audit.AuditView.as_view()),
]
