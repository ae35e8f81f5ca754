"""The files of a message. Images and short texts go to the model; others are kept by the log."""

import base64
import contextlib
import hashlib
import mimetypes
import re
from collections.abc import Sequence
from pathlib import Path

import trio

from dsh_core.files import replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.messages import Block, ImageBlock, TextBlock
from dsh_hookspecs.sessions import Session, SessionInfo
from dsh_plugins.apps.attachments import file_block
from dsh_plugins.apps.web.records.captions import attached_name
from dsh_plugins.apps.web.server.exchange import Fields

SAVED = "upload/saved"
_MAX_FILES = 20
_MAX_SHOWN_CHARS = 200_000
_MAX_NAME_CHARS = 60  # of up to four bytes each, where a name may have 255


def uploads_folder(info: SessionInfo) -> Path:
    return info.path.with_name("uploads")


async def blocks_of(files: list[object], session: Session) -> list[Block]:
    if len(files) > _MAX_FILES:
        raise DshError(f"a message takes up to {_MAX_FILES} files.", "TOO_LARGE")
    try:
        given = [
            (file.need("name", str), base64.b64decode(file.need("data", str)))
            for file in map(Fields, files)
        ]
    except ValueError as error:
        raise DshError("a file's data must be Base64.", "INVALID_REQUEST") from error
    return [await _block(name, data, session) for name, data in given]


async def _block(name: str, data: bytes, session: Session) -> Block:
    name = " ".join(name.split()) or "file"
    with contextlib.suppress(ConfigError):
        block = await file_block(name, data)
        if not isinstance(block, TextBlock) or _can_be_shown(block.text):
            return block
    folder = uploads_folder(session.info)
    plain_name = re.sub(r"[^\w.-]|^\.", "_", name[-_MAX_NAME_CHARS:])
    path = folder / hashlib.sha256(data).hexdigest()[:12] / plain_name
    await trio.to_thread.run_sync(replace_file, path, data)
    let_read(session, [str(folder)])
    note = f"Not shown here. Its {len(data):,} bytes are in {path}, which you can read or copy."
    return await file_block(name, note.encode())


def _can_be_shown(text: str) -> bool:
    """A long one would fill the context, and one that is not UTF-8 has lost characters."""
    return len(text) <= _MAX_SHOWN_CHARS and "\ufffd" not in text


def let_read(session: Session, folders: Sequence[str]) -> None:
    """Through the log, so that it holds in a fork and in every app."""
    known = (session.latest(SAVED) or {}).get("folders", [])
    if new := [folder for folder in folders if folder not in known]:
        session.append(SAVED, {"folders": [*known, *new]})


def as_file(block: Block) -> Json | None:
    """An attachment as the page would send it again. A session comes back by its mention."""
    if isinstance(block, ImageBlock):
        name = f"image{mimetypes.guess_extension(block.media_type) or ''}"
        return {"name": name, "type": block.media_type, "data": block.data}
    attached = attached_name(block)
    if not isinstance(block, TextBlock) or attached is None or attached.startswith("session:"):
        return None
    text = block.text.partition("\n")[2].rpartition("\n")[0]
    return {
        "name": attached,
        "type": "text/plain",
        "data": base64.b64encode(text.encode()).decode(),
    }
