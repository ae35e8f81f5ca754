"""Attaches the files that a message names: any file after `@`, and an image by its full path."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from dsh_hookspecs.approval import Permission
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import FileInfo, Fs, Policy, SandboxPolicy
from dsh_hookspecs.messages import Block, TextBlock
from dsh_plugins.apps import attachments
from dsh_plugins.kit import Agent, Message, ToolCall
from dsh_plugins.kit.redaction import redacted

_MAX_TEXT_BYTES = 256 * 1024
"""For all the files of a message together, since a larger message would crowd the context."""
_MAX_NAMES = 50
_NAME = re.compile(
    r"""(?:(?<![A-Za-z0-9_.@/-])(@)|(?<!\S)(?=["']?(?:/|~/|file:///)))"""
    r"""(?:"([^"\n]{1,500})"|'([^'\n]{1,500})'|((?:\\ |[^\s\u3000-\u303f\uff01-\uff1f]){1,500}))"""
)
"""A name, quoted or not, ends at a space or at Chinese punctuation."""
_LINE_NUMBERS = re.compile(r"(:\d+|#L\d+)([-:]L?\d+)?\Z")
_IMAGE = re.compile(r".*\.(png|jpe?g|gif|webp)", re.IGNORECASE)


async def attached_files(agent: Agent, line: str, tell: Callable[[str], object]) -> list[Block]:
    """Read the named files. `tell` hears of each one that exists but cannot be attached.

    Raises ConfigError if an image is named with `@` and the model cannot see images.
    """
    blocks: dict[str, Block] = {}
    room = _MAX_TEXT_BYTES
    for name, is_mention in list(named_files(line).items())[:_MAX_NAMES]:
        policy = agent.ctx.require(SandboxPolicy).for_agent(agent)
        if is_image := bool(_IMAGE.fullmatch(name)):  # a screenshot is rarely in the workspace
            policy = policy._replace(mode="danger-full-access")
        try:
            if (file := await _find(agent, name, policy)) is None or file.path in blocks:
                continue
            limit = attachments.MAX_IMAGE_BYTES if is_image else room
            data = await _read(agent, file, policy, limit)
            make_block = attachments.image_block if is_image else attachments.file_block
            block = await make_block(name, data)
            if not is_mention:
                await attachments.check_model(agent, Message("user", (block,), "user"))
        except DshError as error:
            tell(f"{name} is not attached: {error}")
            continue
        if isinstance(block, TextBlock):
            block, room = TextBlock(redacted(agent.ctx, block.text)), room - len(data)
        blocks[file.path] = block
    await attachments.check_model(agent, Message("user", tuple(blocks.values()), "user"))
    return list(blocks.values())


def named_files(line: str) -> dict[str, bool]:
    """Find the names, each with whether it follows `@`. A dropped file may be in quotes."""
    names = {}
    for at, double, single, bare in _NAME.findall(line):
        name = double or single or bare.replace("\\ ", " ").rstrip(".,;:!?)")
        name = _LINE_NUMBERS.sub("", name)
        if name.startswith("file:///"):
            name = unquote(name.removeprefix("file://"))
        if name and "\0" not in name and (at or _IMAGE.fullmatch(name)):
            names[name] = bool(at)
    return names


async def _find(agent: Agent, name: str, policy: Policy) -> FileInfo | None:
    fs = agent.ctx.require(Fs)
    file = await fs.stat(await fs.resolve(name, agent.cwd), policy)
    return file if file and file.kind == "file" else None


async def _read(agent: Agent, file: FileInfo, policy: Policy, limit: int) -> bytes:
    if file.size > limit:
        raise DshError("it is too large. The agent can still open it.")
    permission = agent.ctx.get(Permission)
    call = ToolCall("mention", "read", {"file_path": file.path}, agent)
    if permission and (is_denied := await permission.unreadable(call)) and is_denied(file.path):
        raise DshError("a permission rule keeps it from the model. /permission lists the rules.")
    data = bytearray()
    async with agent.ctx.require(Fs).open(file.path, policy) as reader:
        while len(data) <= limit and (chunk := await reader.read(1 << 20)):
            data += chunk
    return bytes(data)
