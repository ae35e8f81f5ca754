"""Rules such as `bash(git *)`: how they are read, and which of them decides about a call."""

import contextlib
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, get_args
from urllib.parse import urlsplit

from dsh_core.wording import nearest, snake_case
from dsh_hookspecs.approval import Rule
from dsh_hookspecs.execution import Fs, Mode, SandboxPolicy
from dsh_plugins.kit import ConfigError, ToolCall, shell

_RULE = re.compile(r"(?:([\w-]+):)?([\w*.-]+)(?:\((.+)\))?", re.DOTALL)
_AUTHORITY = re.compile(r"[\w*]+://[^/?#\\]*")
_FAMILIES = {
    "bash": ("bash", "pwsh", "terminal_send"),
    "edit": ("edit", "write", "str_replace_editor"),
    "read": ("read", "read_image", "grep", "glob", "lsp"),
}
_MAX_REMEMBERED_CHARS = 500


class Pattern(NamedTuple):
    preset: str | None
    """It is about calls that ask for this preset."""
    tool: str
    argument: str | None


class Subject(NamedTuple):
    """What a call acts on."""

    family: str
    text: str = ""
    """A command, a URL, or a real path: relative to the workspace, if it is inside."""
    spellings: tuple[str, ...] = ()
    """Other names of the very same thing."""
    aliases: tuple[str, ...] = ()
    """Names that suffice to deny or question it, but not to allow it."""
    elsewhere: bool = False
    """It is a command that would leave the sandbox, and start outside the workspace."""


@lru_cache(maxsize=10_000)
def parse(text: str) -> Pattern:
    match = _RULE.fullmatch(text.strip())
    if not match or match[1] not in (None, *get_args(Mode)[1:]):
        raise ConfigError(
            f"{text!r} is no rule. Write TOOL or TOOL(PATTERN), such as bash(git *),"
            " with danger-full-access: in front if it is about leaving the sandbox."
        )
    preset, tool, argument = match.groups()
    return Pattern(preset, snake_case(tool), argument and argument.strip())


def misspellings(rules: Iterable[Rule], tools: Iterable[str]) -> Iterator[str]:
    """A name that is like no other may be that of a tool which comes later."""
    known = {*map(snake_case, tools), *(name for names in _FAMILIES.values() for name in names)}
    for rule in rules:
        name = parse(rule.text).tool
        unknown = name not in known and "*" not in name and not name.startswith("mcp__")
        if unknown and (hint := nearest(name, known, list_all=False)):
            yield f"the rule {rule.text} names no tool.{hint}"


def family_of(call: ToolCall) -> str:
    if call.name == "str_replace_editor" and call.arguments.get("command") == "view":
        return "read"
    return next((name for name, tools in _FAMILIES.items() if call.name in tools), call.name)


async def subject_of(call: ToolCall) -> Subject:
    def argument(*names: str) -> str:
        return next((str(call.arguments[name]) for name in names if call.arguments.get(name)), "")

    family, ctx = family_of(call), call.agent.ctx
    if family == "bash":
        elsewhere = bool(call.granted) and not await _starts_in_workspace(call, argument("workdir"))
        return Subject(family, argument("command", "text").strip(), elsewhere=elsewhere)
    if url := argument("url"):
        return Subject(family, url, (f"domain:{_host_of(url)}",))
    if not (given := argument("file_path", "path")):
        return Subject(family)
    workspace = ctx.require(SandboxPolicy).for_agent(call.agent).workspace
    real, home, workspace = [
        await ctx.require(Fs).resolve(path, call.agent.cwd) for path in (given, "~", workspace)
    ]

    def names(path: str) -> tuple[str, ...]:
        inside = path.removeprefix(f"{workspace}/")
        relative = [inside, f"./{inside}"] if inside != path else []
        relative = relative[1:] if inside.startswith("~") else relative  # not the home folder
        return *relative, path, re.sub(f"^{re.escape(home)}/", "~/", path)

    as_given = posixpath.normpath(posixpath.join(call.agent.cwd, given))
    aliases = [*names(as_given), *map(posixpath.basename, (real, as_given))]
    aliases += [f"{name}/" for name in (*aliases, *names(real))]  # `docs/**` covers `docs` itself
    return Subject(family, names(real)[0], names(real), tuple(aliases))


def _host_of(url: str) -> str:
    with contextlib.suppress(ValueError):  # the tool will say what is wrong with it
        return (urlsplit(url).hostname or "").rstrip(".")
    return ""


async def _starts_in_workspace(call: ToolCall, workdir: str) -> bool:
    agent = call.agent
    workspace = agent.ctx.require(SandboxPolicy).for_agent(agent).workspace
    start, workspace = [
        await agent.ctx.require(Fs).resolve(path, agent.cwd) for path in (workdir or ".", workspace)
    ]
    return f"{start}/".startswith(f"{workspace.rstrip('/')}/")


def decide(
    rules: Iterable[Rule], call: ToolCall, subject: Subject, preset: str | None
) -> Rule | None:
    """Among the rules about one preset, or about none: a denial, else the most specific rule."""
    name = snake_case(call.name)
    relevant = [rule for rule in rules if _is_about(parse(rule.text), name, subject, preset)]
    objections = [r for r in relevant if r.verdict != "allow" and _touches(parse(r.text), subject)]
    if denial := next((rule for rule in objections if rule.verdict == "deny"), None):
        return denial
    permits = [rule for rule in relevant if rule.verdict == "allow"]
    question = max(objections, key=_weight, default=None)
    permits = [rule for rule in permits if not question or _weight(rule) > _weight(question)]
    return _covering(permits, call, subject) or question


def exact_rule(call: ToolCall, subject: Subject) -> str | None:
    """The rule that would allow this call and no other command or file, if there is one."""
    text = subject.text
    unnamed = not text and (call.granted or subject.family in _FAMILIES)
    if unnamed or "*" in text or not text.isprintable() or len(text) > _MAX_REMEMBERED_CHARS:
        return None
    if subject.elsewhere or text != text.strip() or not _RULE.fullmatch(call.name):
        return None
    rule = f"{call.name}({text})" if text else call.name
    return f"{call.granted}:{rule}" if call.granted else rule


def _is_about(pattern: Pattern, name: str, subject: Subject, preset: str | None) -> bool:
    is_server = pattern.tool.startswith("mcp__") and name.startswith(f"{pattern.tool}__")
    named = is_server or pattern.tool == subject.family or shell.wildcard_match(pattern.tool, name)
    return named and pattern.preset == preset


def _touches(pattern: Pattern, subject: Subject) -> bool:
    """It matches any part of the call."""
    if pattern.argument in (None, "*", subject.text):
        return True
    if subject.family == "bash":
        return shell.may_run(pattern.argument, subject.text)
    names = (subject.text, *subject.spellings, *subject.aliases)
    return any(_names(pattern.argument, name.casefold(), fold=True) for name in names)


def _covering(permits: list[Rule], call: ToolCall, subject: Subject) -> Rule | None:
    """One of the rules, if together they match all of the call."""
    arguments = {parse(rule.text).argument or "*": rule for rule in permits}
    if subject.elsewhere:  # `rm -r build` is another deed in another folder
        return arguments.get("*")
    if whole := arguments.get("*") or arguments.get(subject.text):
        return whole
    if subject.family != "bash":
        names = (subject.text, *subject.spellings)
        return next((r for a, r in arguments.items() if any(_permits(a, n) for n in names)), None)
    # PowerShell and whatever runs in a terminal have grammars of their own.
    commands = shell.plain_commands(subject.text) if call.name == "bash" else None

    def is_covered(words: shell.Words) -> bool:
        matching = (pattern for pattern in arguments if shell.matches(pattern, words))
        return any(len(shell.plain_commands(pattern) or ()) == 1 for pattern in matching)

    return permits[0] if commands and all(map(is_covered, commands)) else None


def _permits(pattern: str, name: str) -> bool:
    """No `*` leads out of the workspace, or from a URL's host into its path."""
    if pattern.startswith(("/", "~")) != name.startswith(("/", "~")):
        return False
    if wanted := _AUTHORITY.match(pattern):
        given = _AUTHORITY.match(name)
        if not (given and shell.wildcard_match(wanted[0], given[0])):
            return False
    return _names(pattern, name)


def _names(pattern: str, name: str, *, fold: bool = False) -> bool:
    pattern = pattern.casefold() if fold else pattern
    if pattern.endswith("/"):
        pattern += "*"
    return any(shell.wildcard_match(p, name) for p in (pattern, pattern.replace("**/", "")))


def _weight(rule: Rule) -> tuple[bool, int, bool, bool]:
    """At equal length a question outweighs a permit, unless that is an answer to it."""
    pattern = parse(rule.text)
    argument = (pattern.argument or "").removesuffix(":*").replace("*", "").strip()
    return (
        bool(argument),
        len(argument or pattern.tool.replace("*", "")),
        rule.remembered,
        rule.verdict == "ask",
    )
