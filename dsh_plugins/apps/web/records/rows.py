"""Turns items into the rows of the chat, as the page gets them."""

from dsh_hookspecs import Json, events, items
from dsh_hookspecs.codec import encode_turn_end
from dsh_hookspecs.items import CallItem, Item, MessageItem, Notice, ReplyItem
from dsh_plugins.apps.web.records.captions import (
    attached_name,
    caption,
    images_of,
    split_attachments,
)
from dsh_plugins.apps.web.session_views import SessionView
from dsh_plugins.apps.web.text.code import highlight
from dsh_plugins.apps.web.text.markup import markdown
from dsh_plugins.kit import json
from dsh_plugins.kit.plain_output import plain_text

_PAGE_ROWS, _PAGE_BYTES = 60, 300_000
_LOCAL_PROVIDERS = ("spawn", "fork")


def page(view: SessionView, before: int) -> Json:
    """Return the last rows before a `seq`, and whether there are earlier ones."""
    rows: list[Json] = []
    size = 0
    for item in filter(is_shown, view.backwards(before)):
        if len(rows) == _PAGE_ROWS or size > _PAGE_BYTES:
            return {"items": rows[::-1], "more": True}
        rows.append(row(view, item))
        size += len(json.dumps(rows[-1]))
    return {"items": rows[::-1], "more": False}


def is_shown(item: Item) -> bool:
    match item:
        case Item(rewound=True) | items.ApprovalItem() | items.SideRequestItem():
            return False
        case MessageItem():  # the same facts open every session
            return item.kind != "replacement" and not item.message.source.startswith("fact:")
        case ReplyItem():
            return item.end is not None and bool(item.message or item.failure or item.pieces)
        case items.HookItem():
            return item.failed
        case Notice():
            return isinstance(item.payload, events.Rewound | events.RequestRetried)
    return True


def row(view: SessionView, item: Item) -> Json:
    item = view.contents.restored(item)
    place = {"seq": item.seq, "turn": item.turn, "end": item.end, "took": item.duration}
    place["lastSeq"] = item.last_seq
    outcome = {"failed": item.failed, "cutOff": item.cut_off, "images": len(images_of(item))}
    return place | outcome | caption(item, view.info.cwd)._asdict() | _details(view, item)


def _details(view: SessionView, item: Item) -> Json:
    match item:
        case MessageItem(kind="user"):
            words, attached = split_attachments(item.message)
            files = [*filter(None, map(attached_name, attached))]
            return {"text": words, "files": files, "opens": item.step == 1}
        case MessageItem():
            return {"text": item.message.text}
        case CallItem():
            return _call(item)
        case ReplyItem(failure=failure) if failure:
            return {"text": failure.message, "delay": item.retry_in_ms}
        case ReplyItem():
            return {"html": markdown(item.text), "reasoning": item.reasoning}
        case items.TurnItem():
            reason = encode_turn_end(item.outcome)
            return {
                "reason": reason,
                "rating": item.rating,
                "answer": item.answer,
                "steps": item.step,
            }
        case items.SubagentItem(began=began, ended=ended):
            child = (ended or began).session_id if began.provider in _LOCAL_PROVIDERS else None
            activity = item.activity and " ".join(caption(item.activity, view.info.cwd)[1:])
            return {"text": ended and ended.text, "child": child, "activity": activity}
        case items.CompactionItem():
            return {"tokens": [part.tokens for part in (item.began, item.ended) if part]}
        case items.CommandItem():
            return {"text": item.ended and item.ended.text}
        case items.HookItem():
            return {"text": item.ended and item.ended.stderr}
        case Notice(payload=events.Rewound(undo=undo)):
            return {"undo": undo}
        case Notice(payload=events.RequestRetried(delay_ms=delay)):
            return {"delay": delay}
    return {}


def _call(call: CallItem) -> Json:
    """Describe a call. The cards that plugins add get this as `call`, so its keys are public."""
    code, language = call.action.code, call.action.language
    is_about_a_file = call.action.kind in ("read", "edit") and call.action.paths
    html = markdown(code) if language == "markdown" else highlight(code, language)
    return {
        "name": call.name,
        "arguments": {"arguments": call.malformed} if call.malformed else call.arguments,
        "action": {"kind": call.action.kind, "language": language},
        "path": call.action.paths[0] if is_about_a_file and not call.error else None,
        "html": html or None,
        "output": plain_text(call.output),
        "text": plain_text(call.text),
        "diff": call.change and call.change.diff,
        "error": call.error and {"code": call.error, "message": call.text},
        "meta": call.meta,
        "approval": call.approval,
        "nested": call.parent_call_id is not None,
    }
