"""`dsh plugin try`: calls one tool as a model would, through every guard and hook."""

from collections.abc import Sequence
from pathlib import Path

import trio

from dsh_core import boot
from dsh_core.wording import printable
from dsh_hookspecs import Json
from dsh_hookspecs.agents import AgentOptions, Agents
from dsh_hookspecs.launch import Launch
from dsh_plugins.kit import ConfigError, Context, ToolCall, json
from dsh_plugins.management.trial_start import discard_session


async def try_tool(
    profile: str, patches: Sequence[Path], launch: Launch, words: Sequence[str], *, watch: bool
) -> int:
    tool, *assignments = words
    if odd := [word for word in assignments if "=" not in word]:
        raise ConfigError(f"{odd[0]!r} is not a tool argument. Write it as NAME=VALUE.")
    texts = dict(word.split("=", 1) for word in assignments)
    layers = [*patches, *([Path(__file__).with_name("watch.patch.yml")] if watch else [])]
    async with boot(profile, layers, launch=launch) as ctx:
        if not watch:
            return await _call(ctx, tool, texts)
        reloads = trio.Semaphore(1)
        ctx.on("loader_reloaded", lambda: reloads.release())
        while True:
            await reloads.acquire()
            await _call(ctx, tool, texts)


async def _call(ctx: Context, name: str, texts: dict[str, str]) -> int:
    if (agents := ctx.get(Agents)) is None:
        raise ConfigError("that profile has no agents. Choose another with --profile.")
    agent = await agents.start(AgentOptions())
    try:
        tool = ctx.tools.available(agent).get(name)
        schemas = tool.parameters.get("properties", {}) if tool else {}
        arguments = {key: _value(text, schemas.get(key, {})) for key, text in texts.items()}
        result = await ctx.tools.execute(ToolCall("try", name, arguments, agent))
    finally:
        await agent.close()
        await discard_session(ctx, agent.id)
    print(printable(result.text), flush=True)
    return 1 if result.error else 0


def _value(text: str, schema: Json) -> object:
    try:
        return text if schema.get("type") == "string" else json.loads(text)
    except ValueError:
        return text
