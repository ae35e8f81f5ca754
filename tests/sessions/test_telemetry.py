import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.testing import Reply, call, fail, say
from dsh_plugins.testing.harness import API_KEY


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(self.server.status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(dsh):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status = [], 200
        dsh.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def work(dsh):
    task = f"private task {API_KEY}"
    return dsh.turn(call("read", file_path="private.txt"), say("private answer"), task=task)


def spans(receiver):
    requests = [ExportTraceServiceRequest.FromString(body) for _, body in receiver.posts]
    scopes = [scope for r in requests for part in r.resource_spans for scope in part.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def test_nothing_is_sent_by_default(dsh, receiver):
    work(dsh)
    assert not receiver.posts


def test_a_turn_is_a_trace_without_content(dsh, receiver):
    dsh.patch("- {id: session-telemetry-otel, disabled: false}")
    work(dsh)
    chat, tool, _, turn = spans(receiver)
    assert [span.name for span in (turn, chat, tool)] == [
        "invoke_agent dsh",
        "chat deepseek-flash",
        "execute_tool read",
    ]
    assert chat.parent_span_id == tool.parent_span_id == turn.span_id
    values = {pair.key: pair.value for pair in [*chat.attributes, *tool.attributes]}
    assert values["gen_ai.usage.input_tokens"].int_value == dsh.requests[0].size // 4
    assert values["gen_ai.provider.name"].string_value == "deepseek"
    assert values["error.type"].string_value == "FS_NOT_FOUND"
    for path, body in receiver.posts:
        assert path == "/v1/traces" and b"private" not in body
        assert bytes(dsh.workspace) not in body


def test_a_failed_request_has_a_span_of_its_own(dsh, receiver):
    dsh.patch("- {id: session-telemetry-otel, disabled: false}")
    dsh.turn(fail(503), say("done"))
    failed, chat, _ = spans(receiver)
    assert failed.name == "failed_request deepseek-flash" and failed.status.code == 2
    assert 0 < failed.start_time_unix_nano <= failed.end_time_unix_nano <= chat.end_time_unix_nano


def test_calls_side_by_side_have_their_own_ends(dsh, receiver):
    source = """
import trio
from dsh_plugins.kit import tool
inject = ["tools"]
@tool(concurrent=True, read_only=True)
async def wait(seconds: float) -> str:
    "Wait."
    await trio.sleep(seconds)
    return "done"
def apply(ctx): ctx.tools.register(wait)
"""
    dsh.patch(f"- insert: [{{id: wait, name: {dsh.file(dsh.user_home / 'wait.py', source)}}}]")
    dsh.patch("- {id: session-telemetry-otel, disabled: false}")
    dsh.turn(Reply(calls=[("wait", {"seconds": 0.3}), ("wait", {"seconds": 0})]), say("done"))
    slow, quick = (span for span in spans(receiver) if span.name == "execute_tool wait")
    assert quick.end_time_unix_nano < slow.end_time_unix_nano


def test_content_is_sent_on_request_but_never_a_key(dsh, receiver):
    dsh.patch("- {id: session-telemetry-otel, disabled: false, config: {captureContent: true}}")
    work(dsh)
    sent = b"".join(body for _, body in receiver.posts)
    assert all(text in sent for text in (b"private task", b"private.txt", b"private answer"))
    assert API_KEY.encode() not in sent


def test_a_receiver_that_refuses_costs_one_line(dsh, receiver, capsys):
    dsh.patch("- {id: session-telemetry-otel, disabled: false}")
    receiver.status = 403
    assert work(dsh).end.kind == "completed"
    (line,) = capsys.readouterr().err.splitlines()
    assert "traces could not all be sent" in line


def test_there_is_no_default_address(dsh):
    dsh.patch("- {id: session-telemetry-otel, disabled: false, required: true}")
    with pytest.raises(ConfigError, match="endpoint"):
        dsh.turn()
