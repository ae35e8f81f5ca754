"""Turns a prompt's content blocks into a message. Both protocols spell them as MCP does."""

import base64
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from dsh_hookspecs import Json
from dsh_hookspecs.messages import Block, TextBlock
from dsh_plugins.apps import attachments
from dsh_plugins.apps.rpc.requests import invalid
from dsh_plugins.kit import Agent, Message


async def message_of(agent: Agent, prompt: Sequence[Json]) -> Message:
    blocks = [await _block(block, f"block {n} of the prompt") for n, block in enumerate(prompt, 1)]
    content = tuple(b for b in blocks if not isinstance(b, TextBlock) or b.text)
    message = Message("user", content, "user")
    if not message.text.strip() and all(isinstance(block, TextBlock) for block in content):
        raise invalid("the prompt is empty. Put text or an image in it.")
    await attachments.check_model(agent, message)
    return message


async def command_of(agent: Agent, prompt: Sequence[Json]) -> Message:
    """Return a slash command's line. Its files and images go to the agent, as they are no words."""
    words, attached = [], []
    for block in prompt:
        match block:
            case {"type": "resource", "resource": {"uri": str(uri)}}:
                words.append({"type": "text", "text": _path(uri)})
                attached.append(block)
            case _:
                (attached if block.get("type") == "image" else words).append(block)
    line = await message_of(agent, words)
    if attached:
        agent.inject(await message_of(agent, attached))
    return line


async def _block(block: Json, place: str) -> Block:
    try:
        match block:
            case {"type": "text", "text": str(text)}:
                return TextBlock(text)
            case {"type": "image", "data": str(data)}:
                return await attachments.image_block(place, _decoded(data))
            case {"type": "resource_link", "name": str(name), "uri": str(uri)}:
                return TextBlock(f"[{name}]({_path(uri)})")
            case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}}:
                return await attachments.file_block(_path(uri), text.encode(errors="replace"))
            case {"type": "resource", "resource": {"uri": str(uri), "blob": str(data)}}:
                return await attachments.file_block(_path(uri), _decoded(data))
    except ValueError as error:
        raise invalid(f"{place} has invalid Base64 data or an invalid URI: {error}.") from error
    kinds = "text (text), image (data), resource_link (name, uri) or resource (uri, text or blob)"
    raise invalid(f"{place} must have one of these types, with its fields: {kinds}.")


def _decoded(data: str) -> bytes:
    return base64.b64decode("".join(data.split()), validate=True)


def _path(uri: str) -> str:
    """Turn a file's URI into the path that tools take, with the lines that were selected."""
    if not uri.startswith("file:"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")
