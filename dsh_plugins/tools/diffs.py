"""Describes a change to a file as a diff for an app to show."""

import io
import re
from contextlib import suppress
from functools import partial

from dsh_hookspecs import Next
from dsh_hookspecs.execution import Fs, Policy
from dsh_hookspecs.tools import Action
from dsh_plugins.kit import ToolCall, ToolError, ToolResult
from dsh_plugins.kit.diffs import common_start, comparable_content, hunks

MAX_LINES = 2000
MAX_CHARS = 200_000
_CONTEXT_LINES = 3
_MAX_FILE_BYTES = 2_000_000


async def with_diff(
    fs: Fs, policy: Policy, call: ToolCall, action: Action, run: Next[ToolResult]
) -> ToolResult:
    """Run an editing call, and put the first of its files that changed into `meta["change"]`."""
    read = partial(comparable_content, fs, policy=policy, limit=_MAX_FILE_BYTES)
    earlier = []
    for given in action.paths:
        with suppress(ToolError):  # the tool will say what is wrong with the path
            path = await fs.resolve(given, call.agent.cwd)
            earlier.append((path, await fs.stat(path, policy) is None, await read(path)))
    result = await run()
    meta = result.meta or {}
    for path, created, before in () if "change" in meta else earlier:
        if before is None or (after := await read(path)) is None:
            continue
        if after != before and b"\0" not in before + after:
            change = {"path": path, "created": created, "diff": unified_diff(before, after)}
            return result._replace(meta={**meta, "change": change})
    return result


def unified_diff(before: bytes, after: bytes) -> str:
    """Compare two versions of a file, from the first change on and for at most MAX_LINES."""
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    head = common_start(old, new)
    tail = common_start(old[head:][::-1], new[head:][::-1])
    head, tail = max(0, head - _CONTEXT_LINES), max(0, tail - _CONTEXT_LINES)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    texts = ([line.decode(errors="replace") for line in side[:MAX_LINES]] for side in (old, new))
    lines = [line.rstrip("\r\n") for line in hunks(*texts)]
    is_cut = max(len(old), len(new)) > MAX_LINES
    if is_cut:
        _drop_open_end(lines)
    text = "\n".join(_shifted(line, head) if line.startswith("@@") else line for line in lines)
    if is_cut or len(text) > MAX_CHARS:
        return f"{text[:MAX_CHARS]}\n\\ The rest is not shown"
    return text


def _drop_open_end(lines: list[str]) -> None:
    """Drop a last hunk of lines that only look deleted, since the edit moved them past the cut."""
    starts = [index for index, line in enumerate(lines) if line.startswith("@@")]
    if len(starts) > 1 and not lines[-1].startswith(" "):
        del lines[starts[-1] :]


def _shifted(header: str, lines: int) -> str:
    return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + lines), header)
