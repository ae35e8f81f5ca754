"""The files of a message. Images and short texts go to the model; others are kept by the log."""

import base64
import contextlib
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import attrs
import trio

from dsh_core.files import replace_file
from dsh_hookspecs import Json, events
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.messages import Block, ImageBlock, Message, TextBlock
from dsh_hookspecs.sessions import Session, SessionInfo
from dsh_plugins.apps.attachments import file_block
from dsh_plugins.apps.web.records.captions import attached_name, split_attachments

_KEPT = re.compile(r"Not shown here\. Its [\d,]+ bytes are in (/.+), which you can read or copy\.")
_MAX_FILES = 20
_MAX_SHOWN_CHARS = 200_000
_MAX_NAME_CHARS = 60  # of up to four bytes each, where a name may have 255


@attrs.frozen
class Upload:
    name: str
    data: str
    """Base64."""


def uploads_folder(info: SessionInfo) -> Path:
    return info.path.with_name("uploads")


async def blocks_of(files: Sequence[Upload], session: Session) -> list[Block]:
    if len(files) > _MAX_FILES:
        raise DshError(f"a message can have up to {_MAX_FILES} files.", "TOO_LARGE")
    try:
        given = [(file.name, base64.b64decode(file.data)) for file in files]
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


def files_of(message: Message, session: Session) -> list[Json]:
    """Return a sent message's files as the page holds them, so that they can be sent again."""
    files = []
    for block in split_attachments(message)[1]:
        if isinstance(block, ImageBlock):
            kind, data = block.media_type, base64.b64decode(block.data)
            name = f"image.{kind.partition('/')[2]}"
        elif isinstance(block, TextBlock) and (name := attached_name(block) or ""):
            if name.startswith("session:"):  # the mention in the text attaches it again
                continue
            kind, data = "application/octet-stream", _content(block.text, session)
        else:
            continue
        url = f"data:{kind};base64,{base64.b64encode(data).decode()}"
        files.append({"name": name, "size": len(data), "data": url})
    return files


def _content(block: str, session: Session) -> bytes:
    text = block.partition("\n")[2].removesuffix("\n</file>")
    folders = saved.folders if (saved := session.last(events.UploadsSaved)) else ()
    if (note := _KEPT.fullmatch(text)) and (path := Path(note[1])).is_file():
        is_upload = any(Path(folder) == path.parent.parent for folder in folders)
        return path.read_bytes() if is_upload and ".." not in path.parts else text.encode()
    return text.encode()


def _can_be_shown(text: str) -> bool:
    """Say whether a text fits the context, and lost no characters when it was decoded."""
    return len(text) <= _MAX_SHOWN_CHARS and "\ufffd" not in text


def let_read(session: Session, folders: Sequence[str]) -> None:
    """Let the agent read these folders. This is logged, so it holds in forks and in every app."""
    known = saved.folders if (saved := session.last(events.UploadsSaved)) else ()
    if new := [folder for folder in folders if folder not in known]:
        session.log(events.UploadsSaved(folders=[*known, *new]))
