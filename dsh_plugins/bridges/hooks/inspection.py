"""Finds problems in hooks without running them."""

import os
import shlex
from collections.abc import Iterator

from dsh_core.wording import nearest
from dsh_plugins.bridges.hooks import payloads, tool_shapes
from dsh_plugins.bridges.hooks.commands import scripts_of
from dsh_plugins.bridges.hooks.config import Hook
from dsh_plugins.bridges.hooks.dialects import EVENTS
from dsh_plugins.bridges.hooks.matching import Matcher
from dsh_plugins.bridges.hooks.sources import Source
from dsh_plugins.kit import Agent

_SPELLINGS = {shape.name.lower(): shape.name for shape in tool_shapes.SHAPES.values()}
_PRODUCTS = {"claude": "Claude Code", "codex": "Codex"}


def heading(source: Source) -> str:
    product = _PRODUCTS[source.origin.dialect.name]
    advice = f": run `{trust_command(source)}`" if source.state == "untrusted" else ""
    return f"{source.origin.path} ({product}, {source.layer}, {source.state}{advice})"


def trust_command(source: Source) -> str:
    if source.layer == "project skill":
        return f"dsh hooks trust {shlex.quote(str(source.origin.path))}"
    return "dsh trust" if source.layer == "project" else "dsh hooks trust"


def warnings(source: Source) -> Iterator[str]:
    """Yield the warnings that a run shows when it loads a file."""
    path = source.origin.path
    if source.state == "untrusted" and source.layer != "project":  # `trust` names those
        choice = f"Run `{trust_command(source)}` to use them, or `dsh hooks ignore`."
        yield f"the hooks in {path} are skipped, since they are new or changed. {choice}"
    if source.state != "trusted":
        return
    yield from source.problems
    for hook in source.hooks:
        if hook.type not in hook.dialect.handlers:
            yield f"{path}: a {hook.event} hook is skipped: the type {hook.type} is not run."
        if hook.event in EVENTS and EVENTS[hook.event].subject == "tool_name":
            yield from (f"{path}: {text}" for text in _matcher_mistakes(hook.matcher))


def _matcher_mistakes(matcher: Matcher) -> Iterator[str]:
    """Find mistakes in a matcher that would silently keep a guard from firing."""
    for name in matcher.names:
        right = _SPELLINGS.get(name.lower(), name)
        if right != name and name not in tool_shapes.SHAPES:
            yield f"the matcher {name!r} matches no tool. Write {right!r}."
    tool, is_rule, _ = matcher.text.partition("(")
    if is_rule and tool in _SPELLINGS.values() and not matcher.matches([*_SPELLINGS.values()]):
        advice = f'Write {tool!r}, and put the rule under "if" in the handler.'
        yield f"the matcher {matcher.text!r} matches no tool. {advice}"


def warnings_about(hook: Hook, agent: Agent) -> Iterator[str]:
    if reason := _why_it_never_fires(hook, agent):
        yield f"it never fires: {reason}"
    for path in scripts_of(hook, payloads.environment(hook, agent), agent.session.info.cwd):
        if not os.path.exists(path):
            yield f"{path} does not exist."
    if hook.in_background and hook.event in ("PreToolUse", "PermissionRequest"):
        yield "it runs in the background, so it cannot stop a call."
    if hook.handler.get("once") and not hook.origin.only_for.startswith("skill:"):
        yield 'it runs every time: as in Claude Code, "once" has no effect in a hook file.'


def _why_it_never_fires(hook: Hook, agent: Agent) -> str:
    if (kind := EVENTS.get(hook.event)) is None:
        return f"dsh has no equivalent of {hook.event}."
    if hook.type not in hook.dialect.handlers:
        return f"the type {hook.type} is not run."
    if kind.subject == "tool_name":
        return _why_no_tool_matches(hook, agent)
    if hook.condition:
        return '"if" applies only to tool events.'
    if kind.values and not hook.matcher.matches(list(kind.values)):
        return f"in dsh, {kind.subject} is one of {', '.join(kind.values)}."
    return ""


def _why_no_tool_matches(hook: Hook, agent: Agent) -> str:
    matcher = hook.matcher
    tools = {*tool_shapes.SHAPES, *agent.ctx.tools.available(agent)}
    names = {tool: tool_shapes.names(tool, {}, hook.dialect) for tool in tools}
    if any(matcher.matches(known, tool) for tool, known in names.items()):
        return ""
    servers = [name for name in matcher.names if name.startswith("mcp__")]
    if servers and all(name.count("__") == 1 for name in servers):
        return f"{servers[0]} is a server. Match its tools with {servers[0]}__.*"
    if "mcp" in matcher.text or "__" in matcher.text:
        return ""  # which tools a server has is known only once it runs
    return f"no tool matches.{nearest(matcher.text, {known[0] for known in names.values()})}"
