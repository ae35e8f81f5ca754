"""Offers `dsh import` at the first interactive start that finds something for it."""

from dsh_plugins.kit import Agent, Context

inject = ("setups",)


def apply(ctx: Context) -> None:
    def invite(agent: Agent) -> None:
        if agent.options.parent or agent.options.choices.get("trial"):
            return
        if text := ctx.setups.invitation(agent.session.info.cwd):
            from dsh_plugins.bridges.setups.app import offer_in_terminal

            ctx.notice(text)
            ctx.spawn(offer_in_terminal, ctx, agent.session.info.cwd)

    ctx.on("agent/created", invite)
