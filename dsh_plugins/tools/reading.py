"""Reads a window of lines from a text file, a folder, a notebook or a PDF."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import NamedTuple

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.execution import FileReader, Fs, Policy
from dsh_plugins.kit import ToolCall, ToolError, ToolResult
from dsh_plugins.kit.observations import MAX_HASHED_BYTES, observed
from dsh_plugins.tools.text_files import MAX_LINE_CHARS, cut, read_whole, require_text

MAX_LINES = 2000
MAX_BYTES = 51_200
_NUMBERING_BYTES = 8
_MAX_LINE_BYTES = MAX_LINE_CHARS * 4 + 4
_CHUNK_BYTES = 256 * 1024
_PDF_SECONDS = 60


class _Window(NamedTuple):
    skipped: int
    lines: list[str]
    more: bool


async def read(
    call: ToolCall, fs: Fs, path: str, policy: Policy, offset: int, limit: int
) -> ToolResult:
    """Read up to `limit` lines, from line `offset` on."""
    skip, limit = max(0, offset - 1), min(limit, MAX_LINES) if limit > 0 else MAX_LINES
    info = await fs.stat(path, policy)
    if info is None or info.kind == "folder":
        from dsh_plugins.tools import listings

        if info is None:
            raise await listings.not_found(call, path, policy)
        return _listing(path, _window_of(await listings.entries(call, path, policy), skip, limit))
    guide = ""
    async with fs.open(path, policy) as file:
        is_document = path.lower().endswith((".pdf", ".ipynb"))
        is_small = file.info.size <= MAX_HASHED_BYTES
        data = await read_whole(file, "Read it with bash.") if is_document or is_small else None
        if data is None:
            window = await _streamed_window(file, skip, limit)
        elif data.startswith(b"%PDF-"):
            window = await _pdf_window(data, path, skip, limit)
        elif path.lower().endswith(".ipynb"):
            from dsh_plugins.tools import notebooks

            view = notebooks.view_or_bytes(data)
            guide = "" if view is data else f" {notebooks.GUIDE}"
            window = _window_of(_lines(view, path), skip, limit)
        else:
            window = _window_of(_lines(data, path), skip, limit)
    footer, value = _summary(path, window, "lines")
    numbered = [f"{number}: {line}" for number, line in enumerate(window.lines, skip + 1)]
    seen = observed(file.info.path, file.info.version, data)
    lengths = enumerate(map(len, window.lines), skip + 1)
    if first_cut := next((number for number, length in lengths if length > MAX_LINE_CHARS), None):
        seen |= {"parts": [[skip + 1, first_cut - 1]], "cut": first_cut}
    elif skip or window.more:
        seen["parts"] = [[skip + 1, skip + len(window.lines) if window.more else None]]
    return ToolResult("\n".join([*numbered, footer + guide]), value, meta={"observed": seen})


def _listing(path: str, window: _Window) -> ToolResult:
    footer, value = _summary(path, window, "entries")
    return ToolResult("\n".join([f"{path} is a folder:", *window.lines, footer]), value)


def _summary(path: str, window: _Window, unit: str) -> tuple[str, Json]:
    skipped, lines, more = window
    if not lines and skipped:
        raise ToolError(f"{path} has only {skipped} {unit}.", "INVALID_ARGS")
    last, whole = skipped + len(lines), "file" if unit == "lines" else "folder"
    footer = (
        f"(More follows: use offset={last + 1})" if more else f"(End of {whole}: {last} {unit})"
    )
    value = {"path": path, "content": "\n".join(lines), "offset": skipped + 1, "lines": len(lines)}
    return footer, {**value, "more": more}


def _lines(data: bytes, path: str) -> list[str]:
    require_text(data, path)
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


async def _streamed_window(file: FileReader, skip: int, limit: int) -> _Window:
    """Read a window from a file of any size, in constant memory."""
    require_text(chunk := await file.read(_CHUNK_BYTES), file.info.path)
    data, passed, lines = chunk.removeprefix(BOM_UTF8), 0, list[str]()
    while chunk:
        count = data.count(b"\n")
        if not lines and passed + count <= skip:
            passed += count
        elif count:
            lines += map(_decoded, data.split(b"\n")[:-1])
            if _window_of(lines, skip - passed, limit).more:
                break
        chunk = await file.read(_CHUNK_BYTES)
        data = data.rpartition(b"\n")[2][:_MAX_LINE_BYTES] + chunk
    if data and not chunk:  # the last line has no line break
        lines.append(_decoded(data))
    window = _window_of(lines, skip - passed, limit)
    return window._replace(skipped=passed + window.skipped)


def _decoded(line: bytes) -> str:
    return line.removesuffix(b"\r").decode(errors="replace")


def _window_of(source: Iterable[str], skip: int, limit: int) -> _Window:
    lines, skipped, size = list[str](), 0, 0
    for line in source:
        if skipped < skip:
            skipped += 1
        elif len(lines) < limit and size < MAX_BYTES:
            lines.append(line := cut(line))
            size += len(line.encode()) + _NUMBERING_BYTES
        else:
            return _Window(skipped, lines, True)
    return _Window(skipped, lines, False)


async def _pdf_window(data: bytes, path: str, skip: int, limit: int) -> _Window:
    from dsh_plugins.tools import pdfs

    def lines() -> Iterable[str]:
        for line in pdfs.lines(data, path):
            trio.from_thread.check_cancelled()
            yield line

    with trio.move_on_after(_PDF_SECONDS):
        return await trio.to_thread.run_sync(
            _window_of, lines(), skip, limit, abandon_on_cancel=True
        )
    problem = f"reading {path} took over {_PDF_SECONDS} s. Try pdftotext in bash."
    raise ToolError(problem, "TOOL_TIMEOUT")
