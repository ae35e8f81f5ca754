"""Translates Claude Code's permission rules into dsh's."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dsh_hookspecs.approval import Rule, Verdict
from dsh_plugins.kit.path_globs import anchored

MAX_RULES, MAX_PATH_CHARS = 10_000, 1000
_RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)
_PATH_TOOLS = {"read": "read", "glob": "glob", "grep": "grep", "ls": "glob"}
_PATH_TOOLS |= dict.fromkeys(("edit", "multiedit", "notebookedit"), "edit") | {"write": "write"}
_TOOLS = {
    "bash": ("bash",),
    "powershell": ("pwsh",),
    "webfetch": ("web_fetch",),
    "websearch": ("web_search",),
    "agent": ("subagent", "subagent_fork"),
    "task": ("subagent", "subagent_fork"),
    "skill": ("skill",),
    "todowrite": ("todo_write",),
    "askuserquestion": ("ask_user_question",),
    "exitplanmode": ("exit_plan_mode",),
    "taskoutput": ("job_output",),
    "taskstop": ("job_kill",),
    "sendmessage": ("send_message",),
    "workflow": ("workflow",),
    "lsp": ("lsp",),
    "listmcpresourcestool": ("list_mcp_resources",),
    "readmcpresourcetool": ("read_mcp_resource",),
} | {theirs: (ours,) for theirs, ours in _PATH_TOOLS.items()}
_WITH_PATTERNS = {"bash", "powershell", "webfetch", "agent", "task", "skill", *_PATH_TOOLS}


class Unmatchable(ValueError):
    """A rule that could never match a call. The message says why."""


def translate_all(
    verdict: Verdict, texts: Sequence[Any], origin: str, base: str
) -> Iterator[tuple[str, list[Rule] | Unmatchable]]:
    """Translate one list of a settings file. A path with one leading slash starts at `base`."""
    if len(texts) > MAX_RULES:
        yield "...", Unmatchable(f"only the first {MAX_RULES:,} rules are read. Remove some.")
    exceptions: dict[str, tuple[str, ...]] = {}
    found: list[tuple[str, list[Rule] | Unmatchable]] = []
    for text in reversed(texts[:MAX_RULES]):  # an exception applies to the rules before it
        try:
            rules = _translate(verdict, text, origin, base)
        except Unmatchable as error:
            found.append((str(text), error))
            continue
        tool = rules[0].text.partition("(")[0]
        if rules[0].globs and rules[0].globs[0].startswith("!"):
            exceptions[tool] = (*rules[0].globs, *exceptions.get(tool, ())[:100])
            rules = []
        elif rules[0].globs and rules[0].globs[0].startswith("."):
            rules = [r._replace(globs=(*r.globs, *exceptions.get(tool, ()))) for r in rules]
        found.append((text, rules))
    yield from reversed(found)


def _translate(verdict: Verdict, text: Any, origin: str, base: str) -> list[Rule]:
    if not (isinstance(text, str) and (match := _RULE.fullmatch(text.strip()))):
        raise Unmatchable("it is not a rule. Write TOOL or TOOL(PATTERN), such as Bash(rm *).")
    name, pattern = match[1], (match[2] or "").strip()
    pattern = "" if pattern == "*" else re.sub(r"\\([()])", r"\1", pattern)
    key = name.lower()
    if key.startswith("mcp__") or "*" in name:
        if pattern:
            raise Unmatchable(f"such a tool takes no pattern. Write {name}.")
        return [Rule(verdict, name, origin=origin)]
    if key not in _TOOLS:
        raise Unmatchable(f"dsh has no tool that corresponds to {name}.")
    if key == "notebookedit" and not pattern:  # dsh's `edit` also changes every other file
        pattern = "*.ipynb"
    if key == "multiedit" and not pattern and verdict != "allow":
        raise Unmatchable("dsh has one tool for all edits. To restrict them all, write Edit.")
    if not pattern:
        return [Rule(verdict, tool, origin=origin) for tool in _TOOLS[key]]
    if key not in _WITH_PATTERNS:
        raise Unmatchable(f"{name} takes no pattern. Write {name}.")
    if key == "webfetch" and not (pattern.startswith("domain:") or "://" in pattern):
        raise Unmatchable(f"write it as WebFetch(domain:{pattern}).")
    if key == "skill":
        pattern = re.sub(r"[ :]\*$", "*", pattern.lstrip("/").strip()) or "*"
    globs = (_glob(pattern, base, verdict),) if key in _PATH_TOOLS else ()
    rules = [Rule(verdict, f"{tool}({pattern})", False, origin, globs) for tool in _TOOLS[key]]
    if key == "read" and verdict == "deny":  # what may not be read may not be replaced either
        rules.append(rules[0]._replace(text=f"edit({pattern})"))
    return rules


def _glob(pattern: str, base: str, verdict: Verdict) -> str:
    if len(pattern) > MAX_PATH_CHARS:
        raise Unmatchable(f"a path may have {MAX_PATH_CHARS:,} characters. Shorten it.")
    if pattern.startswith("!"):
        return "!" + _glob(pattern.lstrip("!") or ".", base, verdict)
    if re.search(r"\$\{?[A-Z_]", pattern) or ".." in pattern.split("/"):
        raise Unmatchable("a path cannot hold a variable or `..`. Start it with ~/ or //.")
    if pattern.startswith("//"):
        return pattern[1:]
    if pattern.startswith("~/"):
        return pattern
    if pattern.startswith("/"):
        if re.match("/(home|Users)/", pattern) and not os.path.isdir(base + pattern[:6]):
            problem = "a path with one leading slash is relative to the settings' project."
            raise Unmatchable(f"{problem} For an absolute path, write /{pattern}.")
        return glob.escape(base) + pattern
    pattern = pattern.removeprefix("./")
    # A restriction on `secrets/**` holds for a folder of that name at any depth.
    return anchored(pattern if verdict == "allow" else pattern.removesuffix("/**"))
