"""Describes sessions, costs and rewinds for a terminal."""

from collections.abc import Sequence
from datetime import datetime

from dsh_core.wording import counted
from dsh_hookspecs.session_query import Breakdown, RewindPreview, Rewound, Share, Summary
from dsh_hookspecs.sessions import SessionInfo

_BAR_WIDTH = 20
_ASSUMED = "These changed while a command ran, and dsh cannot tell whether you saved them then."
_NO_MISSES = "Each request began with the one before it, so the provider could use its cache."
_KINDS = {
    "section": "prompt",
    "schema": "tool schema",
    "result": "results of",
    "reply": "replies,",
    "side": "requests for",
}


def local_time(milliseconds: float) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d %H:%M}"


def about(info: SessionInfo) -> str:
    return f"Session {info.id} in {info.cwd}, started {local_time(info.created_at)}"


def summary_line(summary: Summary, with_folder: bool) -> str:
    info, title = summary.info, summary.title or "(nothing said yet)"
    notes = [f"({info.origin})"] if info.origin else []
    if with_folder:
        notes.append(f"in {info.cwd}")
    when, turns = local_time(summary.updated_at), counted(summary.turns, "turn")
    return "  ".join([info.id, when, f"{turns:<8}", title, *notes])


def cost_report(cost: Breakdown) -> str:
    usage = cost.usage
    lines = [
        f"{counted(cost.requests, 'request')}: {usage.input_tokens:,} tokens in"
        f" ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out, {_dollars(cost.usd)}",
        "",
    ]
    width = max((len(_label(share)) for share in cost.shares), default=0)
    for share in cost.shares:
        bar = _bar(share.tokens / cost.shares[0].tokens)
        percent = share.tokens / (usage.input_tokens + usage.output_tokens)
        figures = f"{share.tokens:>11,} {percent:>4.0%} {_dollars(share.usd):>10}"
        lines.append(f"{_label(share):<{width}}  {bar:<{_BAR_WIDTH}}{figures}")
    lines += ["", "Cache misses:" if cost.misses else _NO_MISSES]
    for turn, step, cause, plugin, tokens in cost.misses:
        by = f" (by {plugin})" if plugin else ""
        lines.append(f"  turn {turn}, step {step}: {cause}{by}; about {tokens:,} tokens")
    return "\n".join(lines)


def _label(share: Share) -> str:
    label = f"{_KINDS.get(share.kind, share.kind)} {share.name[:36]}"
    return f"{label} ({share.plugin})" if share.plugin else label


def _bar(part: float) -> str:
    whole, eighths = divmod(max(1, round(part * _BAR_WIDTH * 8)), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _dollars(usd: float | None) -> str:
    return "no price" if usd is None else f"${usd:,.{2 if usd >= 10 else 5}f}"


def rewind_report(rewound: Rewound, undo: bool) -> str:
    files = counted(len(rewound.restored), "path")
    if undo:
        lines = [f"Turn {rewound.turn} is back, with {files} restored or removed."]
    else:
        lines = [f"Back at the start of turn {rewound.turn}, with {files} restored or removed."]
    lines += [f"  {line}" for line in some(rewound.restored)]
    if rewound.kept_in:
        lines.append(f"What was replaced or removed is kept in {rewound.kept_in}")
    if rewound.assumed:
        lines.append(f"{_ASSUMED} If you did, copy your version back from that folder.")
        lines += [f"  {line}" for line in some(rewound.assumed)]
    if rewound.left:
        lines += ["Not taken back:", *(f"  {line}" for line in some(rewound.left))]
    if not undo:
        lines.append("--undo takes this rewind back.")
    return "\n".join(lines)


def preview_report(preview: RewindPreview, undo: bool) -> str:
    what = "Undoing the rewind" if undo else f"A rewind to the start of turn {preview.turn}"
    paths = {name for path, _, to in preview.changes for name in (path, to) if name}
    lines = [f"{what} would change {counted(len(paths), 'path')}."]
    conflicts = set(preview.conflicts)
    for path, action, to in preview.changes:
        note = "  (conflict: edited since the agent changed it)" if path in conflicts else ""
        lines.append(f"  {action:<8}  {path}{f' -> {to}' if to else ''}{note}")
    if preview.assumed:
        lines.append(f"{_ASSUMED} If you did, add --keep PATH.")
        lines += [f"  {line}" for line in preview.assumed]
    if preview.left:
        lines += ["It would not take back:", *(f"  {line}" for line in preview.left)]
    if conflicts:
        lines.append("Each conflict needs --force, --force-path PATH or --keep PATH.")
    return "\n".join(lines)


def some(lines: Sequence[str], most: int = 30) -> list[str]:
    """Return the first lines, and one that counts the rest."""
    more = len(lines) - most
    return [*lines[:most], f"and {more:,} more"] if more > 0 else list(lines)
