"""A line for each thing that an agent does, for a person who is watching."""

import contextlib
from typing import TextIO

from dsh_core.wording import printable
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.events import Event
from dsh_plugins.kit.calls import arguments_of, subject_of

_WIDTH = 100


def show(event: Event, out: TextIO) -> None:
    for line in _lines(event):
        line = printable(line)
        with contextlib.suppress(BrokenPipeError):  # the work does not depend on its audience
            print(line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…", file=out, flush=True)


def _lines(event: Event) -> list[str]:
    data = event.data
    match event.type:
        case "assistant/message":
            message = decode_message(data["message"])
            return message.text.strip().splitlines()[:3] if message.calls else []
        case "tool/call":
            subject = subject_of(arguments_of(data["arguments"]))
            return [f"  > {data['name']} {' '.join(subject.split())}"]
        case "tool/result":
            meta, text = data.get("meta") or {}, decode_message(data["message"]).text
            if "change" in meta:
                return [f"    {line}" for line in meta["change"]["diff"].splitlines()[1:13]]
            lines = text.strip().splitlines()
            worth = lines[:1] if "error" in data else lines[-2:] if "exitCode" in meta else []
            return [f"    {line}" for line in worth if line]
        case "llm/retry":
            return [f"  retrying in {data['delayMs'] / 1000:.1f} s: {data['failure']['message']}"]
        case "verify/result":
            return [f"  verify: {'passed' if data['passed'] else 'failed'}: {data['command']}"]
        case "hook/invoked" if data.get("status"):
            return [f"  {data['status']}"]
    return []
