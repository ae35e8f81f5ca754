"""Files that are sent with a task."""

import codecs
from collections.abc import Sequence
from pathlib import Path

import attrs

from dsh_core.files import read_bytes
from dsh_hookspecs.messages import Block, ImageBlock, TextBlock
from dsh_hookspecs.models import Llm, Models
from dsh_plugins.kit import Agent, ConfigError, Message, ToolError

MAX_IMAGE_BYTES = 20 * 1024 * 1024
MAX_TEXT_BYTES = 4 * 1024 * 1024
_ADVICE = "Name it in the task instead, and the agent can open it."


async def with_files(task: Message, names: Sequence[str]) -> Message:
    blocks = [await file_block(name, read_bytes(Path(name), MAX_IMAGE_BYTES)) for name in names]
    return attrs.evolve(task, content=(*task.content, *blocks))


async def check_model(agent: Agent, task: Message) -> None:
    """Refuse images for a model that cannot see them, since its answer would look real."""
    if any(isinstance(block, ImageBlock) for block in task.content):
        config = agent.ctx.require(Models).current(agent)
        if not agent.ctx.require(Llm).route(config).model.images:
            raise ConfigError(f"{config.name} takes no images. Choose another model.")


async def file_block(name: str, data: bytes) -> Block:
    if (text := text_of(data)) is None:
        try:
            return await image_block(name, data)
        except ToolError as error:
            raise ConfigError(f"{error} Nor is it UTF-8 text. {_ADVICE}") from error
    if len(data) > MAX_TEXT_BYTES:
        raise ConfigError(f"{name} is over 4 MiB of text. {_ADVICE}")
    return TextBlock(f'<file path="{name}">\n{text}\n</file>')


async def image_block(name: str, data: bytes) -> Block:
    from dsh_plugins.kit import images  # most prompts have none

    if len(data) > MAX_IMAGE_BYTES:
        raise ConfigError(f"{name} is over 20 MiB. {_ADVICE}")
    block, _ = await images.prepare(data, name)
    return block


def text_of(data: bytes) -> str | None:
    """Decode UTF-8, or UTF-16 as PowerShell's `>` writes it. Returns None for binary data."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return None if "\0" in text or text.startswith("%PDF-") else text
