"""What the tests of the model layer share."""

import json

from dsh_hookspecs.messages import ImageBlock
from dsh_hookspecs.models import Model, Provider, Route
from dsh_plugins.kit import ToolResult, tool
from dsh_plugins.kit.sse import EventStream
from dsh_plugins.models.protocols import chat_chunks, messages, responses
from dsh_plugins.testing import Reply
from dsh_plugins.testing.model_streams import FORMATS, event

APIS = CHAT, MESSAGES, RESPONSES = "openai-completions", "anthropic-messages", "openai-responses"
KEY = "gw-0123456789abcdef"
PIXEL = ImageBlock("image/png", "iVBORw0KGgo=")
RICH = Reply(
    text="Déjà 中\u2028😀",
    reasoning="So… yes",
    calls=[("echo", {"text": "é\n"}), ("echo", {"text": "two"})],
    pieces=2,
    usage=(100, 20, 60),
)
_READERS = {
    CHAT: chat_chunks.ChunkReader,
    MESSAGES: messages.EventReader,
    RESPONSES: responses.ItemReader,
}


@tool
async def echo(text: str) -> str:
    """Repeat a text."""
    return text


@tool
async def photo() -> ToolResult:
    """Take a picture."""
    return ToolResult("a photo", images=(PIXEL,))


def gateway(dsh, api, id="gw", model=(), default=True, **more):
    """Add a provider that the scripted model serves. Its one model is `m` unless named."""
    model = {"id": "m", "input": ["text", "image"], **dict(model)}
    provider = {"api": api, "baseURL": f"{dsh.model.url}/v1", "apiKeyEnv": "GW_KEY", **more}
    rows = [{"id": "llm-pi-ai", "merge": {"providers": {id: {**provider, "models": [model]}}}}]
    if default:
        rows.append({"id": "agent-default-model", "merge": {"provider": id, "model": model["id"]}})
    dsh.env["GW_KEY"] = KEY
    dsh.patch(json.dumps(rows))


def stream_of(api, reply):
    calls = [(f"c{n}", name, json.dumps(given)) for n, (name, given) in enumerate(reply.calls)]
    return b"".join(FORMATS[api.split("-")[1]](reply, calls, reply.usage or (9, 9, 0)))


def events(*data):
    return b"".join(map(event, data))


def parse(api, *chunks, **compat):
    """The reply that a protocol's reader makes of a body that arrives in these chunks."""
    reader, stream = (
        _READERS[api](Route(Provider("gw", api, compat=compat), Model("m"))),
        EventStream(),
    )
    for data in [*(data for chunk in chunks for data in stream.feed(chunk)), *stream.end()]:
        reader.read(data)
    return reader.reply("gw/m")


def items(request):
    return request.json.get("messages") or request.json["input"]


def output_limit(request):
    return request.json.get("max_tokens") or request.json["max_output_tokens"]


def logged(turn, type):
    return [event.data for event in turn.events if event.type == type]
