"""`/init`: has the agent write the project's AGENTS.md."""

from dsh_plugins.kit import Agent, Context

inject = ("terminal", "commands")
_TASK = """\
Write AGENTS.md at the root of this project, for coding agents that are new to it. If AGENTS.md or \
CLAUDE.md exists, improve that file instead, and keep what is still true in it.

First read the README, the build and CI files, and some of the code and its tests. Then give, in \
about 50 lines: the exact commands that build, lint and test, also for a single test; the layout, \
where names do not explain it; and the conventions and pitfalls of this project. Leave out general \
advice, and whatever you could not confirm in the project's files."""


def apply(ctx: Context) -> None:
    def start(agent: Agent, wishes: str) -> None:
        ctx.terminal.conversation.send(f"{_TASK}\n\n{wishes}".strip())

    about = "Have the agent write an AGENTS.md for this project"
    ctx.commands.register("init", start, about, "[WISHES]", fallback=True)
