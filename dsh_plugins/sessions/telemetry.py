"""Sends traces over OTLP/HTTP in OpenTelemetry's GenAI conventions: turns, requests and calls."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import trio

from dsh_hookspecs import Json, Next
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import CallBlock, Message, ReasoningBlock, ResultBlock, TextBlock
from dsh_hookspecs.models import Credentials, Reply, Request
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import ConfigError, Context, hookimpl, inject, json, plugin

try:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
except ImportError as error:
    raise ConfigError("OpenTelemetry is missing. Install dsh with its extra `otel`.") from error

_EXPORT_SECONDS = 3
_USAGE = (
    "input_tokens",
    "output_tokens",
    "cache_read.input_tokens",
    "cache_creation.input_tokens",
    "reasoning.output_tokens",
)


@plugin
class Telemetry:
    ctx: Context = inject()
    endpoint: str | None = None
    """The receiver's base URL. Default: what the `OTEL_EXPORTER_OTLP_` variables say."""
    headers: Mapping[str, str] = attrs.field(factory=dict)
    service_name: str = "dsh"
    capture_content: bool = False
    """Also send prompts, replies, and the arguments and results of tools."""

    def apply(self, ctx: Context) -> None:
        env = ctx.launch.env
        base = self.endpoint or env.get("OTEL_EXPORTER_OTLP_ENDPOINT")
        url = None if self.endpoint else env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        url = url or (base and base.rstrip("/").removesuffix("/v1/traces") + "/v1/traces")
        if not (url and url.startswith(("http://", "https://"))):
            raise ConfigError("set `endpoint` to a receiver's URL, such as http://localhost:4318.")
        exporter = OTLPSpanExporter(
            url, headers=dict(self.headers) or None, timeout=_EXPORT_SECONDS
        )
        resource = Resource.create({"service.name": self.service_name})
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = provider.get_tracer("dsh")
        self._turns: dict[str, trace.Span] = {}
        self._calls: dict[tuple[str, str], trace.Span] = {}
        logger, complaints = logging.getLogger("opentelemetry"), _Complaints()
        logger.addHandler(complaints)

        async def stop() -> None:
            await trio.to_thread.run_sync(provider.shutdown, abandon_on_cancel=True)
            logger.removeHandler(complaints)
            if complaints.last:
                ctx.notice(f"traces could not all be sent: {complaints.last}")

        ctx.on_unload(stop)

    @hookimpl
    def session_event(self, event: Event, session: Session) -> None:
        data = event.data
        if event.type == "turn/start":
            about = {"gen_ai.agent.name": "dsh", "dsh.turn": data["turn"]}
            parent = session.info.parent if session.info.origin == "subagent" else None
            self._turns[session.id] = self._start("invoke_agent", "dsh", session, parent, about)
        elif event.type == "turn/end" and (span := self._turns.pop(session.id, None)):
            span.set_attribute("dsh.turn.end", (reason := data["reason"])["kind"])
            code = reason.get("error", {}).get("code", "_OTHER")
            _end(span, code if reason["kind"] == "error" else None)
        elif event.type == "tool/call":
            about = {"gen_ai.tool.name": data["name"], "gen_ai.tool.call.id": data["callId"]}
            about["gen_ai.tool.type"] = "function"
            span = self._start("execute_tool", data["name"], session, session.id, about)
            self._calls[session.id, data["callId"]] = span
            self._add_content(span, "gen_ai.tool.call.arguments", data["arguments"])
        elif event.type == "tool/result":
            result = data["message"]["content"][0]
            if span := self._calls.pop((session.id, result["callId"]), None):
                text = decode_message(data["message"]).text
                self._add_content(span, "gen_ai.tool.call.result", text)
                _end(span, data.get("error", {}).get("code"))

    @hookimpl(tryfirst=True)
    async def llm_stream(self, request: Request, call_next: Next[Reply]) -> Reply:
        """One span for a request with all its retries."""
        config, session = request.header.config, request.session
        about = {
            "gen_ai.provider.name": config.provider,
            "gen_ai.request.model": config.model,
            "gen_ai.request.max_tokens": config.max_tokens,
            "gen_ai.request.temperature": config.temperature,
            "dsh.purpose": request.purpose,
        }
        span = self._start("chat", config.model, session, session.id, about)
        if self.capture_content:
            system = [{"type": "text", "content": s.text} for s in request.header.sections]
            self._add_content(span, "gen_ai.system_instructions", system)
            self._add_content(span, "gen_ai.input.messages", [*map(_message, request.history)])
        try:
            reply = await call_next()
        except BaseException as error:
            _end(span, getattr(error, "code", None) or type(error).__name__)
            raise
        finish = "tool_call" if reply.message.calls else "stop"
        finish = "length" if reply.finish == "max-tokens" else finish
        span.set_attribute("gen_ai.response.finish_reasons", [finish])
        for name, count in zip(_USAGE, reply.usage or (), strict=False):
            span.set_attribute(f"gen_ai.usage.{name}", count)
        if reply.cost is not None:
            span.set_attribute("dsh.cost.usd", reply.cost)
        output = [_message(reply.message) | {"finish_reason": finish}]
        self._add_content(span, "gen_ai.output.messages", output)
        _end(span, None)
        return reply

    def _start(
        self, operation: str, subject: str, session: Session, parent: str | None, about: Json
    ) -> trace.Span:
        about = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": session.id, **about}
        return self._tracer.start_span(
            f"{operation} {subject}",
            trace.set_span_in_context(self._turns.get(parent or "", trace.INVALID_SPAN)),
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            {key: value for key, value in about.items() if value is not None},
        )

    def _add_content(self, span: trace.Span, key: str, value: Any) -> None:
        if self.capture_content:
            text = value if isinstance(value, str) else json.dumps(value).decode()
            credentials = self.ctx.get(Credentials)
            span.set_attribute(key, credentials.redact(text) if credentials else text)


class _Complaints(logging.Handler):
    """The exporter logs each failed try from its thread. The user is told once, at the end."""

    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.last = record.getMessage()


def _end(span: trace.Span, error: str | None) -> None:
    """Only the code of an error is sent: its words may quote a prompt or a file."""
    if error:
        span.set_attribute("error.type", error)
        span.set_status(trace.StatusCode.ERROR)
    span.end()


def _message(message: Message) -> Json:
    return {"role": message.role, "parts": list(_parts(message))}


def _parts(message: Message) -> Iterable[Json]:
    for block in message.content:
        match block:
            case TextBlock():
                yield {"type": "text", "content": block.text}
            case ReasoningBlock():
                yield {"type": "reasoning", "content": block.text}
            case CallBlock():
                call = {"id": block.id, "name": block.name, "arguments": block.arguments}
                yield {"type": "tool_call", **call}
            case ResultBlock():
                yield {"type": "tool_call_response", "id": block.call_id, "response": block.text}
