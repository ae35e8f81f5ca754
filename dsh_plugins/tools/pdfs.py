"""Extracts the text of a PDF."""

import io
import logging
from collections.abc import Iterator

from dsh_plugins.kit import ToolError


def lines(data: bytes, path: str) -> Iterator[str]:
    """Yield the lines of each page under a heading. Pages are only read as they are needed."""
    import pypdf

    # It logs each flaw that it repairs, and without a handler that would reach the terminal.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        for number, page in enumerate(pages, 1):
            yield f"--- page {number} of {len(pages)} ---"
            text = page.extract_text().encode(errors="replace").decode().replace("\0", "")
            yield from text.strip().splitlines() or ["[no text: it may be a scanned image]"]
    except pypdf.errors.FileNotDecryptedError as error:
        problem = f"{path} needs a password. Ask the user for a copy without one."
        raise ToolError(problem, "FS_NOT_TEXT") from error
    except Exception as error:  # a damaged file can make the parser fail in any way
        problem = f"{path} cannot be read as a PDF ({error}). Try pdftotext in bash."
        raise ToolError(problem, "FS_NOT_TEXT") from error
