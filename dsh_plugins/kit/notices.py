"""Tells the user something without repeating it."""

from weakref import WeakKeyDictionary

from dsh_plugins.kit import Agent
from dsh_plugins.kit.lineage import ancestry

_told: WeakKeyDictionary[Agent, set[str]] = WeakKeyDictionary()


def notice_once(agent: Agent, text: str) -> None:
    """Show a notice, unless this session or one of its subagents has shown it already."""
    root = ancestry(agent)[-1]
    if text not in (told := _told.setdefault(root, set())):
        told.add(text)
        root.ctx.notice(text)
