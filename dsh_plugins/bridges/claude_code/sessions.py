"""Reads the conversations that Claude Code has stored."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch
from dsh_plugins.bridges.documents import as_object, as_text, objects
from dsh_plugins.bridges.setups.conversations import Call, Utterance, records, text_in
from dsh_plugins.bridges.setups.locations import claude_home

NAME = "Claude Code"
_SAME_TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep")


def files(launch: Launch, folder: str) -> Iterator[Path]:
    for path in Path(claude_home(launch), "projects").glob(f"{_pattern(folder)}/*.jsonl"):
        start = folder
        with contextlib.suppress(ConfigError):  # it is reported when the file is read
            start = next(filter(None, (as_text(row.get("cwd")) for row in records(path))), folder)
        # Folders share a place if they differ only in other letters than those of ASCII.
        if start == folder or _pattern(start) != _pattern(folder):
            yield path


def _pattern(folder: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]", "-", folder)
    return name if len(name) <= 200 else f"{name[:200]}*"  # a long name is cut and hashed


def read(path: Path) -> Iterator[Utterance]:
    """Yield the branch that was last worked on, since its last compaction."""
    rows = {row["uuid"]: row for row in records(path) if as_text(row.get("uuid"))}
    rows = {id: row for id, row in rows.items() if not row.get("isSidechain")}
    results = {
        str(block.get("tool_use_id")): block
        for row in rows.values()
        for block in _blocks(row, "tool_result")
    }
    spoken = [id for id, row in rows.items() if row.get("type") in ("user", "assistant")]
    branch, id = set(), spoken[-1] if spoken else ""
    previous = dict(zip(rows, ["", *rows], strict=False))
    while id and id not in branch:
        branch.add(id)
        parent = as_text(rows[id].get("parentUuid"))
        # If the parent's line is damaged, the history before it must not be lost as well.
        id = previous[id] if parent and parent not in rows else parent
    for id in spoken:
        row, parent_id = rows[id], as_text(rows[id].get("parentUuid"))
        message = as_object(row.get("message"))
        # Each block of a reply is a row, and the rows of parallel calls can be side branches.
        if parent_id in branch and row["type"] == rows[parent_id].get("type") == "assistant":
            branch.add(id)
        if id not in branch or row.get("isApiErrorMessage"):
            continue
        if row["type"] == "assistant":
            calls = [_call(b, results.get(str(b.get("id")))) for b in _blocks(row, "tool_use")]
            yield Utterance("model", text_in(message.get("content")), calls)
        elif text := text_in(message.get("content")):
            is_added = row.get("isMeta") or row.get("isCompactSummary")
            yield Utterance("context" if is_added or text.startswith("<local-") else "user", text)


def _blocks(row: Json, kind: str) -> list[Json]:
    blocks = objects(as_object(row.get("message")).get("content"))
    return [block for block in blocks if block.get("type") == kind]


def _call(block: Json, result: Json | None) -> Call:
    name = as_text(block.get("name"))
    name = name.lower() if name in _SAME_TOOLS else name
    text = None if result is None else text_in(result.get("content"))
    failed = bool(result and result.get("is_error"))
    return Call(name, as_object(block.get("input")), text, failed)
