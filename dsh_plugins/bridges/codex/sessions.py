"""Reads the conversations that Codex has stored."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch
from dsh_plugins.bridges.documents import as_object, as_text, objects, parse_object
from dsh_plugins.bridges.setups.conversations import Call, Utterance, records, text_in
from dsh_plugins.bridges.setups.locations import codex_home

NAME = "Codex"
_ITS_OWN_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")


def files(launch: Launch, folder: str) -> Iterator[Path]:
    for path in Path(codex_home(launch), "sessions").rglob("rollout-*.jsonl"):
        with contextlib.suppress(ConfigError):
            about = as_object(next(records(path), {}).get("payload"))
            if about.get("cwd") == folder and "subagent" not in as_object(about.get("source")):
                yield path


def read(path: Path) -> Iterator[Utterance]:
    """Yield the history as it is after compactions and rollbacks."""
    items: list[Json] = []
    for record in records(path):
        payload = as_object(record.get("payload"))
        if record.get("type") == "response_item":
            items.append(payload)
        elif record.get("type") == "compacted":
            summary = {"type": "message", "role": "user", "content": payload.get("message")}
            kept = objects(payload.get("replacement_history")) or [summary]
            # A summary that only OpenAI can read would lose the history that it stands for.
            items = items if any("encrypted_content" in item for item in kept) else kept
        elif payload.get("type") == "thread_rolled_back":
            count = turns if isinstance(turns := payload.get("num_turns"), int) else 0
            while items and count > 0:
                count -= _is_prompt(items.pop())
    outputs = {str(i.get("call_id")): text_in(i["output"]) for i in items if "output" in i}
    for item in items:
        if _is_prompt(item):
            yield Utterance("user", text_in(item.get("content")))
        elif item.get("role") == "assistant":
            yield Utterance("model", text_in(item.get("content")))
        elif item.get("type") in ("function_call", "custom_tool_call"):
            yield Utterance("model", "", [_call(item, outputs.get(str(item.get("call_id"))))])


def _is_prompt(item: Json) -> bool:
    text = text_in(item.get("content")) if item.get("role") == "user" else ""
    return bool(text) and not text.startswith(_ITS_OWN_CONTEXT)


def _call(item: Json, output: str | None) -> Call:
    name, text = as_text(item.get("name")), as_text(item.get("arguments"))
    arguments = parse_object(text) if text else {"input": item.get("input")}
    if name == "exec_command":
        return Call("bash", {"command": arguments.get("cmd")}, output)
    return Call(name, arguments, output)
