"""Says what kind of record an item is, and sums it up in a label and one line."""

import re
from typing import NamedTuple

from dsh_hookspecs import events, items
from dsh_hookspecs.items import CallItem, Item, MessageItem, Notice, ReplyItem
from dsh_hookspecs.messages import Block, ImageBlock, Message, TextBlock
from dsh_plugins.kit import json

_SUMMARY_CHARS = 160
_ATTACHED = re.compile(r'<file path="(.*)">\n')


class Caption(NamedTuple):
    kind: str
    label: str
    summary: str


def attached_name(block: Block) -> str | None:
    match = _ATTACHED.match(block.text) if isinstance(block, TextBlock) else None
    return match[1] if match else None


def split_attachments(message: Message) -> tuple[str, list[Block]]:
    """Return what the user typed, and the files that went with it."""
    words = [b for b in message.content if isinstance(b, TextBlock) and not attached_name(b)]
    return "".join(b.text for b in words), [b for b in message.content if b not in words]


def gist(message: Message) -> str:
    """Return what the user typed or, if that is empty, the names of the files."""
    words, attached = split_attachments(message)
    return words or ", ".join(attached_name(block) or "image" for block in attached)


def images_of(item: Item) -> list[ImageBlock]:
    if isinstance(item, MessageItem):
        return [block for block in item.message.content if isinstance(block, ImageBlock)]
    return list(item.images) if isinstance(item, CallItem) else []


def caption(item: Item, cwd: str) -> Caption:
    kind, label, summary = _caption(item, cwd)
    return Caption(kind, label, " ".join(summary[: 2 * _SUMMARY_CHARS].split())[:_SUMMARY_CHARS])


def _caption(item: Item, cwd: str) -> tuple[str, str, str]:
    match item:
        case CallItem():
            subject = item.action.subject or item.malformed
            return "tool", item.name, subject.removeprefix(f"{cwd}/")
        case ReplyItem(failure=failure) if failure:
            kind = "failure" if item.retry_in_ms is None else "retry"
            return "fallback" if item.fallback else kind, failure.code, failure.message
        case ReplyItem(message=reply):
            names = ", ".join(call.name for call in reply.calls) if reply else ""
            return "assistant", item.model, item.text or (names and f"→ {names}")
        case MessageItem(kind=kind, message=message):
            return kind, message.source, gist(message) if kind == "user" else message.text
        case items.TurnItem(outcome=outcome):
            return "turn", outcome.kind, outcome.message
        case items.ApprovalItem(began=asked, ended=decided):
            outcome_prefix = f"{decided.outcome}: " if decided else ""
            return "approval", asked.tool, outcome_prefix + asked.reason
        case items.HookItem(began=hook, ended=end):
            return "hook", hook.event, (end and (end.failure or end.reason)) or hook.handler
        case items.SubagentItem():
            return "subagent", item.began.label, item.ended.text if item.ended else ""
        case items.CommandItem():
            return "command", f"/{item.began.name}", item.began.arguments
        case items.SideRequestItem():
            return "side", item.began.purpose, item.ended.message.text if item.ended else ""
        case items.CompactionItem():
            return "compaction", item.began.trigger, (item.ended and item.ended.error) or ""
        case Notice(payload=events.RequestRetried(failure=cause)):
            return "retry", cause.code, cause.message
        case Notice(payload=events.HeaderChanged()):
            return "event", item.type, ", ".join(item.data)
        case Notice(payload=events.TodosWritten(todos=todos)):
            return "event", item.type, "; ".join(todo["content"] for todo in todos)
    assert isinstance(item, Notice)
    kind = "rewind" if isinstance(item.payload, events.Rewound) else "event"
    return kind, item.type, json.dumps(item.data).decode() if item.data else ""
