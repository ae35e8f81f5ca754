"""Shows the apps a subagent that a plugin has started itself, without the `subagents` service."""

from collections.abc import Callable

from dsh_hookspecs import events
from dsh_hookspecs.agents import Agent, TurnEnd


def announce(parent: Agent, child: Agent, kind: str, label: str) -> Callable[[TurnEnd], None]:
    """Log a child's start in its parent's session. Returns the function that logs its end.

    `kind` stands in place of a provider's name, so the parent's model cannot continue the child.
    """
    id = f"{kind}-{len(parent.session.events)}"
    parent.session.log(
        events.SubagentStarted(
            id=id,
            label=label,
            provider=kind,
            role={"name": kind, "provider": kind},
            cwd=child.cwd,
            worktree=None,
            session_id=child.id,
        )
    )

    def log_end(end: TurnEnd) -> None:
        parent.session.log(
            events.SubagentEnded(
                id=id, provider=kind, session_id=child.id, reason=end, text=child.answer
            )
        )

    return log_end
