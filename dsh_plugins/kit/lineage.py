"""Finds the agents that a subagent descends from."""

from dsh_plugins.kit import Agent


def ancestry(agent: Agent) -> list[Agent]:
    """Return the agent, its parent and so on, up to the one that the user talks to."""
    line = [agent]
    while parent := line[-1].options.parent:
        line.append(parent)
    return line
