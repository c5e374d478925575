"""An agent that is described in a form, with no code."""

from agentserve.deployments.form.agent import AgentForm
from agentserve.deployments.form.approvals import PolicyFields, ToolPolicyForm
from agentserve.deployments.form.connections import APPROVAL_RULES, ServerForm
from agentserve.deployments.form.schedules import ScheduleForm
from agentserve.deployments.form.skills import SkillForm

__all__ = [
    "APPROVAL_RULES",
    "AgentForm",
    "PolicyFields",
    "ScheduleForm",
    "ServerForm",
    "SkillForm",
    "ToolPolicyForm",
]
