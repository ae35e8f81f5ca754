"""Shows a Jupyter notebook as text, and saves an edited text back into it.

    <<< cell 1: code >>>
    print("hi")
    >>| hi

A heading without a number starts a new cell. Outputs are only shown: changes to them are ignored.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dsh_hookspecs import Json
from dsh_plugins.kit import ToolError
from dsh_plugins.kit.plain_output import plain_text

if TYPE_CHECKING:
    from dsh_plugins.tools.editing.replacing import Edited

GUIDE = "Edit the cells as this text. `<<< cell: code >>>` starts a new one; >>| marks output."
_HEADING = re.compile(r"<<< cell ?(\d{1,9})?: (code|markdown|raw) >>>")
_LIKE_A_HEADING = re.compile(r"<<< ?cell\b[^<>\n]{0,40}>>>", re.IGNORECASE)
_OUTPUT = ">>|"
_MAX_OUTPUT_LINES, _MAX_OUTPUT_LINE_CHARS = 20, 300
_EMPTY = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_view(text: str) -> bool:
    return bool(_HEADING.match(text.lstrip()))


class Notebook:
    def __init__(self, data: bytes) -> None:
        """Parse a file. Raises ValueError if it is not a notebook that can be shown as text."""
        self._data = data
        try:
            self._document = json.loads(data)
            self._cells: list[Json] = self._document["cells"]
            self.view = "".join(f"{line}\n" for line in self._lines())
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError("it is not a notebook") from error

    def _lines(self) -> Iterator[str]:
        for number, cell in enumerate(self._cells, 1):
            source = _source(cell).split("\n")
            heading = f"<<< cell {number}: {cell['cell_type']} >>>"
            if not _HEADING.fullmatch(heading) or any(map(_is_markup, source)):
                raise ValueError("a cell could be mistaken for the marks between cells")
            yield from (heading, *source)
            for output in cell.get("outputs") or ():
                yield from (f"{_OUTPUT} {line}" for line in _output_lines(output))

    def saved(self, view: str) -> bytes:
        """Return the file with the cells of an edited view, in the JSON layout that it had."""
        self._require_intact_marks(view)
        sections = _sections(view)
        cells = [
            _changed(cell or self._new(), kind, source)
            for cell, (_, kind, source) in zip(self._origins(sections), sections, strict=True)
        ]
        indent = re.search(rb"\n([ \t]+)", self._data[:200])
        text = json.dumps(
            {**self._document, "cells": cells},
            indent=indent[1].decode() if indent else None,
            ensure_ascii=self._data.isascii() and bool(re.search(rb"\\u(?!00[01])", self._data)),
        )
        text += "\n" * self._data.endswith(b"\n")
        text = text.replace("\n", "\r\n") if b"\r\n" in self._data else text
        return text.encode(errors="backslashreplace")

    def _require_intact_marks(self, view: str) -> None:
        """Refuse a heading or an output that would end up in the source of a cell."""
        known = set(self.view.split("\n"))
        outputs = {line for line in known if line.startswith(_OUTPUT)}
        for line in view.split("\n"):
            is_joined = _OUTPUT in line and line[line.rindex(_OUTPUT) :] in outputs
            if line in known or _is_markup(line) or not (is_joined or _LIKE_A_HEADING.search(line)):
                continue
            raise ToolError(
                f"this would put {line[:200]!r} into a cell. Headings and outputs need lines of"
                " their own, and a heading is `<<< cell: KIND >>>` with code, markdown or raw.",
                "INVALID_ARGS",
            )

    def _origins(self, sections: list[tuple[int, str, str]]) -> list[Json | None]:
        """Find the cell whose id, metadata and outputs each section keeps.

        An unchanged source counts for more than a number, since models renumber cells.
        """
        free = dict(enumerate(self._cells, 1))
        origins: list[Json | None] = [
            free.pop(number) if number in free and _source(free[number]) == source else None
            for number, _, source in sections
        ]
        by_source = {_source(cell): number for number, cell in reversed(free.items())}
        for index, (number, _, source) in enumerate(sections):
            if number and source and origins[index] is None and source in by_source:
                origins[index] = free.pop(by_source.pop(source))
        return [
            origin or free.pop(number, None)
            for origin, (number, _, _) in zip(origins, sections, strict=True)
        ]

    def _new(self) -> Json:
        has_ids = self._document.get("nbformat_minor", 0) >= 5
        return {"cell_type": "", **({"id": os.urandom(4).hex()} if has_ids else {}), "metadata": {}}


def written(data: bytes, view: str) -> bytes:
    """Save a whole view into a notebook, which may be new."""
    try:
        return Notebook(data or _EMPTY).saved(view.replace("\r\n", "\n"))
    except ValueError as error:
        raise ToolError(f"cells cannot be saved here, since {error}.", "FS_NOT_TEXT") from None


def require_still_a_notebook(before: bytes, after: bytes) -> None:
    """Refuse a change after which Jupyter could no longer open a notebook."""
    if _has_cells(before) and not _has_cells(after):
        problem = "the file would no longer be a notebook. Change its cells as read shows them."
        raise ToolError(problem, "INVALID_ARGS")


def _has_cells(data: bytes) -> bool:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return isinstance(json.loads(data)["cells"], list)
    return False


def view_or_bytes(data: bytes) -> bytes:
    """Return a notebook's view, or the file as it is if it has none."""
    with suppress(ValueError):
        return Notebook(data).view.encode(errors="replace")
    return data


def edited(data: bytes, make: Callable[[bytes], Edited]) -> Edited:
    """Make an edit in a notebook's view, or else in its JSON, which a search shows."""
    try:
        notebook = Notebook(data)
        view = notebook.view.encode()
    except ValueError:
        return make(data)
    try:
        result = make(view)
    except ToolError as error:
        if error.code == "FS_EDIT_NOT_FOUND":
            with suppress(ToolError):
                return make(data)
        raise
    saved = notebook.saved(result.data.decode())
    if view_or_bytes(saved) == view:
        raise ToolError("that is a cell's output, which only running it changes.", "INVALID_ARGS")
    return result._replace(data=saved)


def _is_markup(line: str) -> bool:
    return line.startswith(_OUTPUT) or bool(_HEADING.fullmatch(line.rstrip()))


def _joined(text: Any) -> str:
    return text if isinstance(text, str) else "".join(text)


def _source(cell: Json) -> str:
    return _joined(cell.get("source", "")).replace("\r\n", "\n")


def _output_lines(output: Json) -> list[str]:
    data = output.get("data") or {}
    text = _joined(output.get("text") or data.get("text/plain") or "")
    if output.get("output_type") == "error":
        text = "\n".join(output.get("traceback") or [f"{output['ename']}: {output['evalue']}"])
    lines = [line[:_MAX_OUTPUT_LINE_CHARS] for line in plain_text(text).splitlines()]
    if (extra := len(lines) - _MAX_OUTPUT_LINES) > 0:
        lines[_MAX_OUTPUT_LINES // 2 : -_MAX_OUTPUT_LINES // 2] = [f"[{extra} more lines]"]
    others = [" ".join(kind.split()) for kind in data if kind != "text/plain"]
    return [*lines, f"[not shown: {', '.join(others)}]"] if others else lines


def _sections(view: str) -> list[tuple[int, str, str]]:
    """Split a view into each cell's number (0 if it has none), kind and source."""
    cells: list[tuple[int, str, list[str]]] = []
    for line in view.removesuffix("\n").split("\n"):
        if heading := _HEADING.fullmatch(line.rstrip()):
            cells.append((int(heading[1] or 0), heading[2], []))
        elif cells and not line.startswith(_OUTPUT):
            cells[-1][2].append(line)
        elif line.strip() and not cells:
            problem = "text must follow a heading such as `<<< cell: code >>>`."
            raise ToolError(problem, "INVALID_ARGS")
    return [(number, kind, "\n".join(lines)) for number, kind, lines in cells]


def _changed(cell: Json, kind: str, source: str) -> Json:
    if kind != cell["cell_type"]:
        dropped = ("attachments",) if kind == "code" else ("execution_count", "outputs")
        added: Json = {"execution_count": None, "outputs": []} if kind == "code" else {}
        cell = {key: value for key, value in cell.items() if key not in dropped}
        cell = dict(sorted({"source": [], **cell, **added, "cell_type": kind}.items()))
    if source == _source(cell):
        return cell
    lines = re.findall(r"[^\n]*\n|[^\n]+", source)
    return {**cell, "source": source if isinstance(cell.get("source"), str) else lines}
