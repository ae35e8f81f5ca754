"""A run's summary for the page of a GitHub Actions job."""

import re

from dsh_hookspecs.conversations import Summary
from dsh_plugins.apps.fences import fenced
from dsh_plugins.kit import Context, json
from dsh_plugins.kit.redaction import redacted

_MAX_BLOCK_CHARS = 40_000
"""GitHub drops a summary of over 1 MiB."""


def append(ctx: Context, path: str, summary: Summary) -> None:
    page = redacted(ctx, markdown(summary))
    try:
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.write(page)
    except OSError as error:
        ctx.notice(f"the job summary was not written to {path}: {error.strerror}.")


def markdown(summary: Summary) -> str:
    spend, check = summary.spend, summary.verification
    cost = "unknown" if spend.cost is None else f"${spend.cost:.4f}"
    verified = {True: "passed", False: "failed"}[check["passed"]] if check else "not run"
    counts = f"{spend.usage.input_tokens:,} | {spend.usage.output_tokens:,}"
    denied = [
        f"{call['tool']} {json.dumps(call['input']).decode()[:300]}\n  {call['reason']}"
        for call in summary.denied_calls
    ]
    sections = {
        "Why it ended": summary.end.message,
        "Answer": summary.answer,
        "Verification": f"$ {check['command']}\n{check['output']}" if check else "",
        f"Changed files ({len(summary.changed_files)})": "\n".join(summary.changed_files),
        f"Denied calls ({len(denied)})": "\n".join(denied),
        "Session": summary.session_id,
    }
    lines = [
        f"## dsh: {summary.outcome}\n",
        "| Verification | Requests | Input tokens | Output tokens | Cost |",
        "|---|---|---|---|---|",
        f"| {verified} | {spend.requests} | {counts} | {cost} |\n",
        *(f"### {title}\n\n{_block(text)}\n" for title, text in sections.items() if text),
    ]
    return "\n" + "\n".join(lines)


def _block(text: str) -> str:
    if len(text) > _MAX_BLOCK_CHARS:
        text = f"{text[:_MAX_BLOCK_CHARS]}\n[cut]"
    # A longer run would need a longer fence than GitHub's parser takes.
    return fenced(re.sub("`{20,}", "`" * 20, text), "text")
