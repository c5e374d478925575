from agentserve import Agent, Approval

agent = Agent(
    tools=["ask", "edit", "task"],
    approvals={
        "edit": Approval(
            when=lambda ctx, input: input["path"] != "notes.txt",
            groups=["finance"],
            describe=lambda ctx, input: f"{ctx.session.sender} changes {input['path']}.",
        )
    },
)
