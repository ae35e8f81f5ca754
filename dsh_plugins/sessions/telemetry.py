"""Sends traces over OTLP/HTTP in OpenTelemetry's GenAI conventions: turns, requests and calls."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import trio

from dsh_hookspecs import Json, Next, items
from dsh_hookspecs.checks import HttpUrl
from dsh_hookspecs.events import Event, TurnStarted
from dsh_hookspecs.messages import CallBlock, Message, ReasoningBlock, ResultBlock, TextBlock
from dsh_hookspecs.models import Credentials, Reply, Request
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import ConfigError, Context, hookimpl, inject, json, plugin
from dsh_plugins.kit.extras import install_advice
from dsh_plugins.kit.transcript import Transcript

try:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
except ImportError as error:
    raise ConfigError(f"OpenTelemetry is missing. {install_advice('otel')}") from error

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
    endpoint: HttpUrl | None = None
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
        self._transcripts: dict[str, Transcript] = {}
        """Of the running turn of each session."""
        logger, warning = logging.getLogger("opentelemetry"), _LastWarning()
        logger.addHandler(warning)

        async def stop() -> None:
            await trio.to_thread.run_sync(provider.shutdown, abandon_on_cancel=True)
            logger.removeHandler(warning)
            if warning.last:
                ctx.notice(f"traces could not all be sent: {warning.last}")

        ctx.on_unload(stop)

    @hookimpl
    def session_event(self, event: Event, session: Session) -> None:
        if event.read(TurnStarted):
            self._transcripts[session.id] = Transcript()
        if transcript := self._transcripts.get(session.id):
            for update in transcript.apply(event):
                if update.phase == "ended":
                    self._report(update.item, session)

    def _report(self, item: items.Item, session: Session) -> None:
        about: Json
        match item:
            case items.Boundary(kind="turn_start"):
                about = {"gen_ai.agent.name": "dsh", "dsh.turn": item.turn}
                parent = session.info.parent if session.info.origin == "subagent" else None
                span = self._start("invoke_agent", "dsh", session, parent, about, item.start)
                self._turns[session.id] = span
            case items.TurnItem(outcome=end):
                del self._transcripts[session.id]
                span = self._turns.pop(session.id)
                span.set_attribute("dsh.turn.end", end.kind)
                _end(span, (end.code or "_OTHER") if end.kind == "error" else None)
            case items.CallItem(started=True):
                about = {"gen_ai.tool.name": item.name, "gen_ai.tool.call.id": item.call_id}
                about["gen_ai.tool.type"] = "function"
                start = item.approved_at or item.start
                span = self._start("execute_tool", item.name, session, session.id, about, start)
                arguments = item.malformed or item.arguments
                self._add_content(span, "gen_ai.tool.call.arguments", arguments)
                self._add_content(span, "gen_ai.tool.call.result", item.text)
                _end(span, item.error, item.end)
            case items.ReplyItem(failure=failure) if failure and session.header:
                model, about = session.header.config.model, {"dsh.retry_in_ms": item.retry_in_ms}
                span = self._start("failed_request", model, session, session.id, about, item.start)
                _end(span, failure.code, item.end)

    @hookimpl(tryfirst=True)
    async def llm_stream(self, request: Request, call_next: Next[Reply]) -> Reply:
        """Make one span for a request with all its retries."""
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
        self,
        operation: str,
        subject: str,
        session: Session,
        parent: str | None,
        about: Json,
        start_ms: int | None = None,
    ) -> trace.Span:
        about = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": session.id, **about}
        return self._tracer.start_span(
            f"{operation} {subject}",
            trace.set_span_in_context(self._turns.get(parent or "", trace.INVALID_SPAN)),
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            {key: value for key, value in about.items() if value is not None},
            start_time=start_ms and start_ms * 1_000_000,
        )

    def _add_content(self, span: trace.Span, key: str, value: Any) -> None:
        if self.capture_content:
            text = value if isinstance(value, str) else json.dumps(value).decode()
            credentials = self.ctx.get(Credentials)
            span.set_attribute(key, credentials.redact(text) if credentials else text)


class _LastWarning(logging.Handler):
    """The exporter logs each failed try from its thread. The user is told once, at the end."""

    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.last = record.getMessage()


def _end(span: trace.Span, error: str | None, end_ms: int | None = None) -> None:
    """End a span. Only an error's code is sent, as its text may quote a prompt or a file."""
    if error:
        span.set_attribute("error.type", error)
        span.set_status(trace.StatusCode.ERROR)
    span.end(end_ms and end_ms * 1_000_000)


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
