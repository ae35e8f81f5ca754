"""Retries, fallback, and the way to the server."""

import contextlib
import json
import ssl
import time
from email.utils import formatdate

import pytest
import trio
import trustme

from dsh_plugins.models import failures
from dsh_plugins.testing import Reply, call, fail, say
from model_support import CHAT, MESSAGES, echo, gateway, logged, stream_of


@pytest.mark.parametrize(
    ("status", "text", "code", "retryable"),
    [
        (401, "bad key", "AUTH", False),
        (402, "balance", "QUOTA", False),
        (429, "insufficient_quota", "QUOTA", False),
        (429, "enforced_spend_limit_reached", "QUOTA", False),
        (429, "too many tokens; maximum context length is 9", "RATE_LIMIT", True),
        (408, "", "SERVER", True),
        (529, "overloaded_error", "SERVER", True),
        (400, "valid range of max_tokens", "INVALID_REQUEST", False),
        (307, "", "INVALID_REQUEST", False),
        (400, "maximum context length is 9", "CONTEXT_WINDOW_EXCEEDED", False),
        (400, "prompt is too long", "CONTEXT_WINDOW_EXCEEDED", False),
        (400, "exceed_context_size_error", "CONTEXT_WINDOW_EXCEEDED", False),
        (400, "input token count (9) exceeds the maximum", "CONTEXT_WINDOW_EXCEEDED", False),
    ],
)
def test_failures_are_told_apart(status, text, code, retryable):
    error = failures.from_response(status, {}, json.dumps([{"error": {"message": text}}]).encode())
    assert (error.code, error.retryable, text in str(error)) == (code, retryable, True)


def test_the_wait_may_be_given_in_three_ways():
    def wait(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return failures.from_response(429, named, b"").retry_after

    assert wait(retry_after_ms="250", retry_after="9") == 0.25
    assert (wait(retry_after="1.5"), wait(retry_after="soon"), wait(retry_after="nan")) == (
        1.5,
        None,
        None,
    )
    assert wait(retry_after=formatdate(time.time() + 9000, usegmt=True)) == pytest.approx(9000, 0.1)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (fail(401, x_should_retry="true"), "AUTH"),
        (fail(429, "insufficient_quota"), "QUOTA"),
        (fail(429, retry_after="9999"), "RATE_LIMIT"),
        (fail(500, x_should_retry="false"), "SERVER"),
        (
            Reply(raw=b'{"error":{"code":402}}', headers={"content-type": "application/json"}),
            "QUOTA",
        ),
    ],
)
def test_what_cannot_pass_with_time_is_not_retried(dsh, reply, code):
    assert (dsh.turn(reply).end.code, len(dsh.requests)) == (code, 1)


def test_the_wait_doubles_unless_the_server_names_one(dsh):
    dsh.patch("- {id: llm-retry, merge: {jitterRatio: 0}}")
    turn = dsh.turn(fail(500), fail(503), fail(429, retry_after="0.05"), fail(500), say("ok"))
    assert [retry["delayMs"] for retry in logged(turn, "llm/retry")] == [1, 2, 50, 8]
    assert turn.answer == "ok"


def test_a_provider_has_its_own_retry_policy(dsh):
    gateway(
        dsh, CHAT, retryPolicy={"mode": "normal", "maxRetries": 1, "backoff": {"maxDelayMs": 0}}
    )
    assert (dsh.turn(*[fail(500)] * 3).end.code, len(dsh.requests)) == ("SERVER", 2)


@pytest.fixture
def spares(dsh):
    gateway(dsh, MESSAGES, "spare", default=False)
    gateway(dsh, CHAT, "keyless", default=False, apiKeyEnv="UNSET_KEY")
    dsh.patch("- {id: llm-retry, merge: {maxRetries: 1}}")
    dsh.patch("- {id: agent-default-model, merge: {fallback: [keyless/m, spare/m]}}")


def test_fallbacks_finish_the_turn_and_the_next_goes_back(dsh, spares, capfd):
    turn = dsh.turn(fail(503), fail(503), call("echo", text="x"), say("spare"), plugins=[echo])
    moves = [(move["from"], move["to"]) for move in logged(turn, "llm/fallback")]
    assert moves == [("deepseek/deepseek-flash", "keyless/m"), ("keyless/m", "spare/m")]
    assert (turn.answer, "spare/m takes over" in capfd.readouterr().err) == ("spare", True)
    dsh.turn(say("back"), resume=True)
    models = [request.json["model"] for request in dsh.requests]
    assert models == ["deepseek-flash", "deepseek-flash", "m", "m", "deepseek-flash"]


def test_when_all_are_down_the_turn_fails(dsh, spares):
    assert (dsh.turn(*[fail(503)] * 9).end.code, len(dsh.requests)) == ("SERVER", 4)


@pytest.mark.parametrize("status", [400, 401])
def test_no_fallback_hides_a_wrong_key_or_request(dsh, spares, status):
    assert (dsh.turn(fail(status)).end.status, len(dsh.requests)) == (status, 1)


ANSWER = stream_of(CHAT, say("hello"))


async def read_head(stream):
    data = b""
    while b"\r\n\r\n" not in data and (part := await stream.receive_some()):
        data += part
    head, _, body = data.partition(b"\r\n\r\n")
    length = int([*head.lower().split(b"content-length:"), b"0"][1].split()[0])
    while len(body) < length and (part := await stream.receive_some()):
        body += part
    return head.decode()


async def answer(stream):
    await stream.send_all(
        b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(ANSWER), ANSWER)
    )


async def serve(nursery, handle):
    async def quietly(stream):
        with contextlib.suppress(trio.BrokenResourceError):
            await handle(stream)

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, quietly, listeners)
    return f"127.0.0.1:{listeners[0].socket.getsockname()[1]}"


async def ends(dsh, turns=1):
    async with dsh.agent() as agent:
        return [await agent.run("Hi.") for _ in range(turns)]


@pytest.fixture
def company(dsh):
    """A CA's file, and the TLS side of a server that it vouches for."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    async def secure(stream):
        await read_head(tls := trio.SSLStream(stream, context, server_side=True))
        await answer(tls)

    return str(dsh.file("ca.pem", authority.cert_pem.bytes())), secure


async def test_a_stale_connection_costs_no_retry(dsh, nursery):
    async def hang_up_on_the_second(stream):
        await read_head(stream)
        await answer(stream)
        await read_head(stream)

    dsh.patch("- {id: llm-retry, merge: {maxRetries: 0}}")
    dsh.env["DEEPSEEK_BASE_URL"] = f"http://{await serve(nursery, hang_up_on_the_second)}"
    assert [end.kind for end in await ends(dsh, 3)] == ["completed"] * 3


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
async def test_a_company_ca_is_trusted_once_a_variable_names_it(dsh, nursery, company, variable):
    dsh.env["DEEPSEEK_BASE_URL"] = f"https://{await serve(nursery, company[1])}"
    if variable == "SSL_CERT_FILE":
        (end,) = await ends(dsh)
        assert (end.code, "SSL_CERT_FILE" in end.message, dsh.events("llm/retry")) == (
            "TLS",
            True,
            [],
        )
    dsh.env[variable] = company[0]
    assert (await ends(dsh))[0].kind == "completed"


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("", 1), ("a.example, 127.0.0.1", 0)])
async def test_a_proxy_is_used_unless_the_host_is_excepted(
    dsh, nursery, company, no_proxy, tunnels
):
    asked = []

    async def proxy(stream):
        asked.append(await read_head(stream))
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        await company[1](stream)

    target = await serve(nursery, company[1])
    dsh.env |= {"DEEPSEEK_BASE_URL": f"https://{target}", "SSL_CERT_FILE": company[0]}
    dsh.env |= {"HTTPS_PROXY": await serve(nursery, proxy), "no_proxy": no_proxy}
    assert (await ends(dsh))[0].kind == "completed"
    assert [head.split()[:2] for head in asked] == [["CONNECT", target]] * tunnels
    assert dsh.env["DEEPSEEK_API_KEY"] not in str(asked)


async def test_a_socks_proxy_works_out_of_the_box(dsh, nursery, company):
    async def proxy(stream):
        for reply in (b"\5\0", b"\5\0\0\1" + bytes(6)):  # no password, and then connected
            await stream.receive_some()
            await stream.send_all(reply)
        await company[1](stream)

    address = await serve(nursery, proxy)
    dsh.env |= {"DEEPSEEK_BASE_URL": f"https://{address}", "SSL_CERT_FILE": company[0]}
    dsh.env["ALL_PROXY"] = f"socks5://{address}"
    assert (await ends(dsh))[0].kind == "completed"


def test_a_local_model_needs_no_proxy_exception(dsh):
    dsh.env["HTTP_PROXY"] = "wrong://proxy"
    assert dsh.turn(say("near")).answer == "near"


@pytest.mark.parametrize(
    ("name", "value"), [("HTTPS_PROXY", "wrong://me:secret@proxy"), ("SSL_CERT_FILE", "/none.pem")]
)
def test_a_wrong_variable_is_named(dsh, name, value):
    dsh.env |= {"DEEPSEEK_BASE_URL": dsh.model.url.replace("http", "https"), name: value}
    message = dsh.turn().end.message
    assert (name in message, "secret" in message) == (True, False)
