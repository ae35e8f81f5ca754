"""A short test of what a model and its provider can do, for `dsh doctor --model`."""

import base64
import io
from collections.abc import AsyncIterator, Sequence
from typing import Literal

import trio

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.messages import ImageBlock, Message, ResultBlock, TextBlock
from dsh_hookspecs.metering import Spend
from dsh_hookspecs.models import (
    Delta,
    Header,
    Llm,
    ModelConfig,
    Reply,
    Request,
    Section,
    ToolSchema,
    Usage,
)
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import json
from dsh_plugins.kit.calls import arguments_of
from dsh_plugins.kit.history import Messages
from dsh_plugins.kit.side_requests import side_config

Verdict = Literal["ok", "note", "FAIL"]
_Finding = tuple[Verdict, str]
_SECONDS_A_CHECK = 240
_MAX_REPLY_TOKENS = 4096
_CACHED_LINES = 600
"""About 6,000 tokens, since some providers cache no prompt of under 4,096."""
_TEXT = {"type": "string"}
_WRITE = ToolSchema(
    "write",
    "Write a file.",
    json.dumps(
        {
            "type": "object",
            "required": ["file_path", "content"],
            "properties": {"file_path": _TEXT, "content": _TEXT},
        }
    ).decode(),
)


class Conformance:
    """Sends eight short requests. The tool that it offers is never run."""

    def __init__(self, llm: Llm, session: Session, config: ModelConfig) -> None:
        self._llm, self._session, self._route = llm, session, llm.route(config)
        config = side_config(llm, config, "high", _MAX_REPLY_TOKENS)
        self._config = config._replace(max_tokens=_MAX_REPLY_TOKENS)
        self._deltas: list[Delta] = []
        self.spent = Spend()

    async def run(self) -> AsyncIterator[tuple[Verdict, str, str]]:
        """Yield the verdict, the topic and the details of each check."""
        checks = {
            "stream": self._stream,
            "tools": self._tools,
            "image": self._image,
            "cache": self._cache,
        }
        for topic, check in checks.items():
            finding: _Finding = "FAIL", f"no answer in {_SECONDS_A_CHECK} s"
            try:
                with trio.move_on_after(_SECONDS_A_CHECK):
                    finding = await check()
            except DshError as error:
                finding = "FAIL", f"{error.code}: {error}"
            yield finding[0], topic, finding[1]

    async def _stream(self) -> _Finding:
        reply = await self._ask([_user("Describe the sea in one sentence.")])
        if not reply.usage:
            return "note", "the server reports no token counts, so costs are estimates"
        if len(self._deltas) < 2:
            return "note", "the reply came in one piece, so a proxy may be holding it back"
        return "ok", f"the reply came in {len(self._deltas)} pieces, with token counts"

    async def _tools(self) -> _Finding:
        history: list[Message] = []
        for word in ("hello", "goodbye"):
            history.append(_user(f'Write "{word}" to the file {word}.txt.'))
            reply = await self._ask(history, tools=(_WRITE,))
            calls = reply.message.calls
            if not calls or "file_path" not in arguments_of(calls[0].arguments):
                return "FAIL", f"asked to write a file, the model said {reply.message.text[:80]!r}"
            history += _with_results(reply)
            history += _with_results(await self._ask(history, tools=(_WRITE,)))
        if any(message.reasoning for message in history):
            return "ok", "two tool steps worked, and the reasoning was accepted back"
        return "ok", "two tool steps worked; the model showed no reasoning"

    async def _image(self) -> _Finding:
        if not self._route.model.images:
            return "note", "not tried: the model is not known to take images"
        question = TextBlock("Which colour fills this image? Answer in one English word.")
        reply = await self._ask([Message("user", (_green_square(), question), "doctor")])
        if "green" in reply.message.text.lower():
            return "ok", "the model saw the image"
        return "FAIL", f"shown a green image, the model said {reply.message.text[:80]!r}"

    async def _cache(self) -> _Finding:
        count = 20 if self._route.compat("local") else _CACHED_LINES
        count = min(count, self._route.model.context_window // 30)
        lines = (f"Shelf {number} holds {number * 7 % 100} boxes." for number in range(count))
        system = (Section("shelves", "\n".join(lines)),)
        for _ in range(2):
            reply = await self._ask([_user("Reply with OK.")], system=system)
        if (usage := reply.usage or Usage()).cached_tokens:
            return "ok", f"{usage.cached_tokens:,} of {usage.input_tokens:,} tokens were cached"
        return "note", "no cache hit was reported for a repeated prompt"

    async def _ask(
        self,
        history: Sequence[Message],
        *,
        system: tuple[Section, ...] = (),
        tools: tuple[ToolSchema, ...] = (),
    ) -> Reply:
        self._deltas.clear()
        header = Header(self._config, system, tools)
        request = Request(self._session, header, Messages(history), "doctor")
        reply = await self._llm.stream(request, self._deltas.extend)
        self.spent = self.spent.plus(Spend(reply.usage or Usage(), reply.cost, 1))
        return reply


def _user(text: str) -> Message:
    return Message.user(text, "doctor")


def _with_results(reply: Reply) -> list[Message]:
    results = (ResultBlock(call.id, "Written.") for call in reply.message.calls)
    return [reply.message, *(Message("tool", (result,), _WRITE.name) for result in results)]


def _green_square() -> ImageBlock:
    from PIL import Image

    Image.new("RGB", (128, 128), (0, 170, 0)).save(file := io.BytesIO(), "PNG")
    return ImageBlock("image/png", base64.b64encode(file.getvalue()).decode())
