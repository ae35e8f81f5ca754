"""`/context`: draws what fills the model's context window."""

from collections import Counter

from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.messages import ResultBlock
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.terminal import Text
from dsh_plugins.kit import Agent, Context, Message

inject = ("terminal", "commands", "meter")
_MAX_PARTS = 10
_MAX_BAR = 50
_INKS = [(style, mark) for mark in "█▓▒" for style in ("accent", "good", "warn", "bad")]


def apply(ctx: Context) -> None:
    async def draw(agent: Agent, arguments: str) -> None:
        used, window = ctx.meter.window(agent)
        parts = await _estimates(agent, ctx.meter)
        used = used if agent.session.header else parts.total()
        ctx.terminal.show(_chart(parts, used, window, ctx.terminal.width))

    ctx.commands.register("context", draw, "Show what fills the context window", fallback=True)


async def _estimates(agent: Agent, meter: Meter) -> Counter[str]:
    header, parts, tool_of = agent.session.header, Counter[str](), dict[str, str]()
    sections = header.sections if header else await agent.ctx.require(SystemPrompt).assemble(agent)
    parts["System prompt"] = meter.estimate([Message.user("".join(s.text for s in sections))])
    if header:
        definitions = "".join(t.name + t.description + t.parameters for t in header.tools)
        name = f"Tool definitions ({len(header.tools)})"
        parts[name] = meter.estimate([Message.user(definitions)])
    for message in agent.session.history:
        tool_of |= {call.id: call.name for call in message.calls}
        first = message.content[0] if message.content else None
        if isinstance(first, ResultBlock):
            name = f"Results of {tool_of.get(first.call_id, 'tools')}"
        elif message.role == "assistant":
            name = "Replies and calls"
        else:
            topic = message.source.removeprefix("fact:")
            name = "Your messages" if topic == "user" else f"Notes: {topic}"
        parts[name] += meter.estimate([message])
    return +parts


def _chart(parts: Counter[str], used: int, window: int, width: int) -> list[Text]:
    """Scale the estimates to the total, which the provider has counted."""
    largest = parts.most_common(_MAX_PARTS)
    if rest := parts.total() - sum(size for _, size in largest):
        largest.append(("Other", rest))
    scale, cells = used / max(1, parts.total()), min(_MAX_BAR, width - 4)
    bar, legend = [("", "  ")], list[Text]()
    for (name, size), (style, mark) in zip(largest, _INKS, strict=False):
        tokens = round(size * scale)
        bar.append((style, mark * round(cells * tokens / max(window, used))))
        share = mark * max(1, round(12 * size / largest[0][1]))
        legend.append([("", f"  {name[:28]:<28} {tokens:>9,} "), (style, share)])
    bar.append(("dim", "·" * (cells + 2 - sum(len(piece) for _, piece in bar))))
    heading = [("bold", "Context"), ("", f" {used:,} of {window:,} tokens ({used / window:.0%})")]
    free = [("dim", f"  {'Free':<28} {max(0, window - used):>9,}")]
    note = [("dim", "  The parts are estimates. /compact makes room.")]
    return [heading, bar, *legend, free, note]
