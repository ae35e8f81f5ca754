"""Rules such as `bash(git *)`: how they are read, and which of them decides about a call."""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, get_args
from urllib.parse import urlsplit

from dsh_core.wording import nearest, snake_case
from dsh_hookspecs.approval import Rule
from dsh_hookspecs.execution import Fs, Mode, SandboxPolicy
from dsh_hookspecs.tools import Action, Tools
from dsh_plugins.kit import ConfigError, ToolCall, path_globs, shell
from dsh_plugins.kit.calls import text_of
from dsh_plugins.kit.repositories import SUBAGENT_WORKTREES

_RULE = re.compile(r"(?:([\w-]+):)?([\w*.-]+)(?:\((.+)\))?", re.DOTALL)
_AUTHORITY = re.compile(r"[\w*]+://[^/?#\\]*")
_WORKTREE = re.compile(f"/{re.escape(SUBAGENT_WORKTREES)}/[^/]+")
_FAMILIES = ("bash", "edit", "read")
"""Rules of these names cover every tool of a kind: see `family_of`."""
_MAX_REMEMBERED_CHARS = 500


class Pattern(NamedTuple):
    preset: str | None
    """If given, the rule is only about calls that ask for this preset."""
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
    is_bash: bool = False
    """It is a command in the grammar of bash, so patterns can allow it piece by piece."""
    paths: tuple[str, ...] = ()
    """The real path of a file, and the absolute path that it was asked for by."""
    folders: tuple[str, str] = ("", "")
    """The workspace and the home folder, where globs start."""


@lru_cache(maxsize=10_000)
def parse(text: str) -> Pattern:
    match = _RULE.fullmatch(text.strip())
    if not match or match[1] not in (None, "secrets", *get_args(Mode)[1:]):
        raise ConfigError(
            f"{text!r} is not a rule. Write TOOL or TOOL(PATTERN), such as bash(git *),"
            " with danger-full-access: in front if it is about leaving the sandbox."
        )
    preset, tool, argument = match.groups()
    # Other agents write an absolute path with two slashes.
    argument = argument and re.sub(r"^//(?=[^/])", "/", argument.strip())
    return Pattern(preset, snake_case(tool), argument)


def unmatchable(rules: Iterable[Rule], tools: Iterable[str]) -> Iterator[str]:
    """Report rules that seem to match nothing. An unknown tool may yet be loaded later."""
    known = {*map(snake_case, tools), *_FAMILIES, "readable", "writable"}
    for rule in rules:
        _, name, argument = parse(rule.text)
        unknown = name not in known and "*" not in name and not name.startswith("mcp__")
        if unknown and (hint := nearest(name, known, list_all=False)):
            yield f"the rule {rule.text} names no tool.{hint}"
        elif argument and name in ("read", "edit", "write"):
            top = re.match(r"/[^/*]+(?=/|$)", argument)
            if top and not os.path.lexists(top[0]):
                advice = f"For a path in the project, write {name}(.{argument})."
                yield f"the rule {rule.text} matches nothing, as there is no {top[0]}. {advice}"
            elif "$" in argument or ".." in argument.split("/"):
                advice = "Start the path with ./, ~/ or /."
                yield f"the rule {rule.text} matches nothing: a path has no `$` or `..`. {advice}"


def family_of(name: str, action: Action) -> str:
    """Name the rules that cover a call besides its tool's own, such as `edit` for `write`."""
    is_script = action.code and not action.command  # its calls of tools are judged one by one
    if action.kind == "execute" and not is_script:
        return "bash"
    if action.kind in ("read", "search") and action.paths:
        return "read"
    return "edit" if action.kind == "edit" else name


async def subjects_of(call: ToolCall) -> list[Subject]:
    """Ask the tool what a call acts on. There is a subject for each path, and at least one."""
    action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
    family = family_of(call.name, action)
    if family == "bash":
        elsewhere = bool(call.granted) and not await _starts_in_workspace(call)
        is_bash = action.language == "bash"
        return [Subject(family, action.command.strip(), elsewhere=elsewhere, is_bash=is_bash)]
    if action.url and family not in _FAMILIES:
        return [Subject(family, action.url, (f"domain:{_host_of(action.url)}",))]
    if not action.paths:
        kind = text_of(call.arguments, "subagent_type") if action.kind == "delegate" else ""
        name = (kind or "general-purpose") if action.kind == "delegate" else action.subject
        return [Subject(family, aliases=(name,) if name and family not in _FAMILIES else ())]
    fs, cwd, folders = call.agent.ctx.require(Fs), call.agent.cwd, await folders_of(call)
    subjects = [
        path_subject(family, await fs.resolve(path, cwd), posixpath.join(cwd, path), folders)
        for path in action.paths
    ]
    return [in_every_copy(each, call.agent.session.info.cwd) for each in subjects]


def in_every_copy(subject: Subject, project: str) -> Subject:
    """Let a restriction on a project's file hold in the project and in each copy of it.

    The agent's workspace may be such a copy, and so are the worktrees of subagents.
    """
    (real, _), (workspace, home) = subject.paths, subject.folders
    top = next((top for top in (workspace, project) if real.startswith(f"{top}/")), None)
    if top is None:
        return subject
    inside = _WORKTREE.sub("", real.removeprefix(top))
    if workspace == project and project + inside == real:
        return subject
    twin = path_subject(subject.family, project + inside, project + inside, (project, home))
    return subject._replace(
        aliases=tuple({*subject.aliases, *twin.spellings, *twin.aliases}),
        paths=tuple(dict.fromkeys([*subject.paths, project + inside, workspace + inside])),
    )


async def folders_of(call: ToolCall) -> tuple[str, str]:
    """Return the real paths of the workspace and of the home folder."""
    ctx, cwd = call.agent.ctx, call.agent.cwd
    fs, workspace = ctx.require(Fs), ctx.require(SandboxPolicy).for_agent(call.agent).workspace
    return await fs.resolve(workspace, cwd), await fs.resolve("~", cwd)


def path_subject(family: str, real: str, given: str, folders: tuple[str, str]) -> Subject:
    """Describe a file by its real path and by the absolute path that it was asked for by."""
    workspace, home = folders

    def names(path: str) -> tuple[str, ...]:
        inside = path.removeprefix(f"{workspace}/")
        relative = [inside, f"./{inside}"] if inside != path else []
        relative = relative[1:] if inside.startswith("~") else relative  # not the home folder
        return *relative, path, re.sub(f"^{re.escape(home)}/", "~/", path)

    as_given = posixpath.normpath(given)
    aliases = [*names(as_given), *map(posixpath.basename, (real, as_given))]
    aliases += [f"{name}/" for name in (*aliases, *names(real))]  # `docs/**` covers `docs` itself
    subject = Subject(family, names(real)[0], names(real), tuple(aliases))
    return subject._replace(paths=(real, as_given), folders=folders)


def _host_of(url: str) -> str:
    with contextlib.suppress(ValueError):  # the tool will say what is wrong with it
        return (urlsplit(url).hostname or "").rstrip(".")
    return ""


async def _starts_in_workspace(call: ToolCall) -> bool:
    agent, workdir = call.agent, text_of(call.arguments, "workdir")
    workspace = agent.ctx.require(SandboxPolicy).for_agent(agent).workspace
    start, workspace = [
        await agent.ctx.require(Fs).resolve(path, agent.cwd) for path in (workdir or ".", workspace)
    ]
    return f"{start}/".startswith(f"{workspace.rstrip('/')}/")


def decide(
    rules: Sequence[Rule], call: ToolCall, subjects: Sequence[Subject], preset: str | None
) -> Rule | None:
    """Find the rule that decides a call. One subject can stop it, and all must be allowed."""
    found = [_decide_one(rules, snake_case(call.name), subject, preset) for subject in subjects]
    return min(found, key=lambda rule: ("deny", "ask", None, "allow").index(rule and rule.verdict))


def _decide_one(
    rules: Sequence[Rule], name: str, subject: Subject, preset: str | None
) -> Rule | None:
    """Among the rules about a preset, or about none, pick a denial or else the most specific."""
    relevant = [rule for rule in rules if _is_about(parse(rule.text), name, subject, preset)]
    restrictions = [r for r in relevant if r.verdict != "allow" and _touches(r, subject)]
    if denial := next((rule for rule in restrictions if rule.verdict == "deny"), None):
        return denial
    if binding := next((rule for rule in restrictions if rule.origin), None):
        return binding
    allowing = [rule for rule in relevant if rule.verdict == "allow"]
    question = max(restrictions, key=_weight, default=None)
    allowing = [rule for rule in allowing if not question or _weight(rule) > _weight(question)]
    return _covering(allowing, subject) or question


def exact_rule(call: ToolCall, subjects: Sequence[Subject]) -> str | None:
    """Write the rule that would allow this call and no other command or file, if there is one."""
    kind, _, path = (call.granted or "").partition(":")
    if path:  # "always" opens a path for the whole project, and not for one command
        return f"{kind}({path})" if path.isprintable() and "*" not in path else None
    subject, *others = subjects
    text = subject.text
    unnamed = not text and (call.granted or subject.family in _FAMILIES)
    if unnamed or "*" in text or not text.isprintable() or len(text) > _MAX_REMEMBERED_CHARS:
        return None
    if others or subject.elsewhere or text != text.strip() or not _RULE.fullmatch(call.name):
        return None
    rule = f"{call.name}({text})" if text else call.name
    return f"{call.granted}:{rule}" if call.granted else rule


def _is_about(pattern: Pattern, name: str, subject: Subject, preset: str | None) -> bool:
    is_server = pattern.tool.startswith("mcp__") and name.startswith(f"{pattern.tool}__")
    named = is_server or pattern.tool == subject.family or shell.wildcard_match(pattern.tool, name)
    return named and pattern.preset == preset


def _touches(rule: Rule, subject: Subject) -> bool:
    """Say whether a rule matches any part of the call."""
    if rule.globs:
        return any(path_globs.matches(rule.globs, p, *subject.folders) for p in subject.paths)
    pattern = parse(rule.text)
    if pattern.argument in (None, "*", subject.text):
        return True
    if subject.family == "bash":
        return shell.may_run(pattern.argument, subject.text)
    names = (subject.text, *subject.spellings, *subject.aliases)
    return any(_names(pattern.argument, name.casefold(), fold=True) for name in names)


def _covering(allowing: list[Rule], subject: Subject) -> Rule | None:
    """Return one of the rules, if together they match all of the call."""
    real = subject._replace(paths=subject.paths[:1])
    if by_glob := next((rule for rule in allowing if rule.globs and _touches(rule, real)), None):
        return by_glob
    allowing = [rule for rule in allowing if not rule.globs]
    arguments = {parse(rule.text).argument or "*": rule for rule in allowing}
    if subject.elsewhere:  # `rm -r build` means something else in another folder
        return arguments.get("*")
    if whole := arguments.get("*") or arguments.get(subject.text):
        return whole
    if subject.family != "bash":
        names = (subject.text, *subject.spellings)
        return next((r for a, r in arguments.items() if any(_permits(a, n) for n in names)), None)
    # PowerShell and whatever runs in a terminal have grammars of their own.
    commands = shell.plain_commands(subject.text) if subject.is_bash else None

    def is_covered(words: shell.Words) -> bool:
        matching = (pattern for pattern in arguments if shell.matches(pattern, words))
        return any(len(shell.plain_commands(pattern) or ()) == 1 for pattern in matching)

    return allowing[0] if commands and all(map(is_covered, commands)) else None


def _permits(pattern: str, name: str) -> bool:
    """Match an `allow` pattern, whose `*` may leave neither the workspace nor a URL's host."""
    if pattern.startswith(("/", "~")) != name.startswith(("/", "~")):
        return False
    if wanted := _AUTHORITY.match(pattern):
        given = _AUTHORITY.match(name)
        if not (given and shell.wildcard_match(wanted[0], given[0])):
            return False
    return _names(pattern, name)


def _names(pattern: str, name: str, *, fold: bool = False) -> bool:
    pattern = pattern.casefold() if fold else pattern
    if name.startswith("./") and not pattern.startswith(("./", "*/")):
        return False  # or the dot of this spelling would match `.*` and `*.*`
    if pattern.endswith("/"):
        pattern += "*"
    return any(shell.wildcard_match(p, name) for p in (pattern, pattern.replace("**/", "")))


def _weight(rule: Rule) -> tuple[bool, int, bool, bool]:
    """Rank a rule. At equal length `ask` beats `allow`, unless the user answered "always"."""
    pattern = parse(rule.text)
    argument = (pattern.argument or "").removesuffix(":*").replace("*", "").strip()
    return (
        bool(argument),
        len(argument or pattern.tool.replace("*", "")),
        rule.remembered,
        rule.verdict == "ask",
    )
