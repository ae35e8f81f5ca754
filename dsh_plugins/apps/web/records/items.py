"""The rows of the chat, as the page gets them."""

from itertools import takewhile

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message
from dsh_plugins.apps.web.records.captions import (
    arguments_of,
    attached_name,
    caption,
    images_of,
    result_of,
    split_attachments,
    text_of,
)
from dsh_plugins.apps.web.records.transcript import Record, Transcript
from dsh_plugins.apps.web.text.code import highlight
from dsh_plugins.apps.web.text.markup import markdown

_PAGE_ROWS, _PAGE_BYTES = 60, 300_000
_KINDS = {"user", "context", "assistant", "tool", "turn", "subagent", "command", "compaction"}
_KINDS |= {"retry", "fallback", "rewind"}
_CODE = {"bash": ("command", "bash"), "workflow": ("script", "python")}
_CODE |= dict.fromkeys(("run_code", "cordis_define"), ("code", "python"))


def page(transcript: Transcript, before: int) -> Json:
    """The last rows before a `seq`."""
    items: list[Json] = []
    size = 0
    for record in transcript.backwards(before):
        if is_shown(transcript, record):
            if len(items) == _PAGE_ROWS or size > _PAGE_BYTES:
                return {"items": items[::-1], "more": True}
            items.append(item(transcript, record))
            size += record.size
    return {"items": items[::-1], "more": False}


def is_shown(transcript: Transcript, record: Record) -> bool:
    if record.seq in transcript.rewound:
        return False
    if record.kind == "context":  # the same facts open every session
        return not record.event.data["message"]["source"].startswith("fact:")
    return record.kind in _KINDS or (record.kind == "hook" and caption(record, "").failed)


def item(transcript: Transcript, record: Record) -> Json:
    data, outcome = record.event.data, record.outcome
    row = {"seq": record.seq, "kind": record.kind, "turn": record.turn, "end": record.end}
    row |= caption(record, transcript.info.cwd)._asdict()
    match record.kind:
        case "user":
            return row | _user(record)
        case "tool":
            return row | _call(record)
        case "turn":
            return row | _turn(transcript, record)
        case "assistant":
            reasoning = text_of(data["message"], "reasoning")
            return row | {"html": markdown(text_of(data["message"])), "reasoning": reasoning}
        case "context":
            return row | {"text": text_of(data["message"])}
        case "subagent":
            child = (outcome or data).get("sessionId") if _is_local(data) else None
            return row | {"text": outcome.get("text"), "child": child, "took": _took(record)}
        case "compaction":
            return row | {"tokens": [part["tokens"] for part in (data, outcome) if part]}
        case "rewind":
            return row | {"undo": data.get("undo", False)}
    return row | {
        "text": outcome.get("text") or outcome.get("stderr"),
        "delay": data.get("delayMs"),
    }


def _is_local(subagent: Json) -> bool:
    return subagent["provider"] in ("spawn", "fork")


def _user(record: Record) -> Json:
    words, attached = split_attachments(decode_message(record.event.data["message"]))
    files = [*filter(None, map(attached_name, attached))]
    opens = record.step == 1
    return {"text": words, "files": files, "images": len(images_of(record)), "opens": opens}


def _call(record: Record) -> Json:
    data, outcome, arguments = record.event.data, record.outcome, arguments_of(record)
    field, language = _CODE.get(data["name"], ("", ""))
    code, plan = arguments.get(field), arguments.get("plan")
    html = highlight(code, language) if isinstance(code, str) else None
    return {
        "name": data["name"],
        "arguments": arguments,
        "html": markdown(plan) if data["name"] == "exit_plan_mode" and type(plan) is str else html,
        "text": result_of(record),
        "error": outcome.get("error"),
        "meta": outcome.get("meta") or {},
        "images": len(images_of(record)),
        "approval": record.approval,
        "nested": "parentCallId" in data,
        "took": _took(record),
    }


def _took(record: Record) -> int | None:
    """Without the wait for the user."""
    return record.end and record.end - (record.first or record.start)


def _turn(transcript: Transcript, end: Record) -> Json:
    records = list(takewhile(lambda r: r.turn == end.turn, transcript.backwards(end.seq)))
    changes = ((record.outcome.get("meta") or {}).get("change") for record in records)
    replies = (record.event.data["message"] for record in records if record.kind == "assistant")
    return {
        "reason": end.event.data["reason"],
        "took": end.event.time - end.start,
        "steps": end.step,
        "rating": transcript.ratings.get(end.turn, {}).get("rating"),
        "files": len({change["path"] for change in changes if change}),
        "answer": next(map(text_of, replies), ""),
    }
