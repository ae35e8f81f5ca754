"""What a record is called, what it says, and whether it went wrong."""

import re
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.messages import Block, Message, TextBlock
from dsh_plugins.apps.web.records.transcript import Record
from dsh_plugins.kit import calls, json

_SUMMARY_CHARS = 160
_ATTACHED = re.compile(r'<file path="(.*)">\n')


class Caption(NamedTuple):
    label: str
    summary: str
    failed: bool = False


def text_of(message: Json, kind: str = "text") -> str:
    return "".join([block["text"] for block in message["content"] if block["type"] == kind])


def attached_name(block: Block) -> str | None:
    match = _ATTACHED.match(block.text) if isinstance(block, TextBlock) else None
    return match[1] if match else None


def split_attachments(message: Message) -> tuple[str, list[Block]]:
    """What the user typed, and the files that went with it."""
    words = [b for b in message.content if isinstance(b, TextBlock) and not attached_name(b)]
    return "".join(b.text for b in words), [b for b in message.content if b not in words]


def gist(message: Message) -> str:
    """What the user typed or, with no words, the names of the files."""
    words, attached = split_attachments(message)
    return words or ", ".join(attached_name(block) or "image" for block in attached)


def images_of(record: Record) -> list[Json]:
    message = (record.outcome or record.event.data).get("message", {})
    blocks = [part for block in message.get("content", ()) for part in block.get("images", [block])]
    return [block for block in blocks if block["type"] == "image"]


def arguments_of(call: Record) -> Json:
    given = call.event.data["arguments"]
    return calls.arguments_of(given) or ({} if given in ("", "{}", {}) else {"arguments": given})


def result_of(call: Record) -> str:
    outcome = call.outcome
    text: str = outcome.get("text", "")
    return text_of(outcome["message"], "tool-result") if "message" in outcome else text


def line(text: str) -> str:
    return " ".join(text[: 2 * _SUMMARY_CHARS].split())[:_SUMMARY_CHARS]


def caption(record: Record, cwd: str) -> Caption:
    label, summary, failed = _caption(record, cwd)
    return Caption(label, line(summary), bool(failed))


def _caption(record: Record, cwd: str) -> tuple[str, str, object]:
    data, outcome = record.event.data, record.outcome
    match record.kind:
        case "tool":
            meta = outcome.get("meta") or {}
            failed = "error" in outcome or meta.get("exitCode") or meta.get("timedOut")
            return data["name"], _subject(arguments_of(record)).removeprefix(f"{cwd}/"), failed
        case "assistant":
            message = data["message"]
            names = [block["name"] for block in message["content"] if block["type"] == "tool-call"]
            return message["source"], text_of(message) or f"→ {', '.join(names)}", False
        case "user":
            return "user", gist(decode_message(data["message"])), False
        case "context" | "replacement":
            message = data["message"]
            return message["source"], text_of(message) or text_of(message, "tool-result"), False
        case "approval":
            decision = outcome.get("outcome", "")
            refused = decision not in ("", "once", "always")
            return data["tool"], ": ".join(filter(None, [decision, data["reason"]])), refused
        case "hook":
            objection = outcome.get("failure") or outcome.get("reason")
            failed = outcome.get("failure") or outcome.get("decision") in ("deny", "block")
            return data["event"], str(objection or data["handler"]), failed
        case "subagent":
            failed = outcome and outcome["reason"]["kind"] != "completed"
            return data["label"], outcome.get("text", ""), failed
        case "command":
            return f"/{data['name']}", data["arguments"], outcome.get("failed")
        case "side":
            return data["purpose"], text_of(outcome["message"]) if outcome else "", False
        case "compaction":
            return data["trigger"], str(outcome.get("error", "")), "error" in outcome
        case "retry" | "fallback":
            return data["failure"]["code"], data["failure"]["message"], True
        case "turn":
            kind, error = data["reason"]["kind"], data["reason"].get("error", {})
            return kind, error.get("message", ""), kind not in ("completed", "aborted")
    if record.event.type == "request/header":
        return record.event.type, ", ".join(data), False
    if record.event.type == "todo/write":
        return record.event.type, "; ".join(todo["content"] for todo in data["todos"]), False
    text = json.dumps(data).decode() if data else ""
    return record.event.type, text, data.get("passed") is False


def _subject(arguments: Json) -> str:
    """The argument that says most about a call. That of a list is that of its first item."""
    if isinstance(plan := arguments.get("plan"), str):
        return plan.lstrip("# \n").partition("\n")[0]
    if isinstance(question := arguments.get("question"), str):
        return question
    firsts = (v[0] for v in arguments.values() if v and isinstance(v, list) and type(v[0]) is dict)
    return calls.subject_of(arguments) or next(map(_subject, firsts), "")
