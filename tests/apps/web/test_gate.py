"""Who the server lets in, and what it does with requests that make no sense."""

import base64
import http.client
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trio

from dsh_plugins.apps.web.server.address import Address
from dsh_plugins.apps.web.server.gate import MAX_BODY_BYTES, Gate
from dsh_plugins.testing import call, say
from support import wait_until

LOCAL = Address("http://127.0.0.1:80", None)
pytestmark = pytest.mark.slow
PATHS = ["/", "/session/a", "/static/main.js", "/plugins/a.js", "/api/plugins", "/api/absent"]
UPGRADE = {
    "connection": "upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": base64.b64encode(b"0" * 16).decode(),
}


@pytest.fixture
def client(site):
    with site.client() as client:
        yield client


def credentials(client):
    cookie = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
    return {"cookie": cookie, "x-dsh-key": client.headers["x-dsh-key"]}


def status(site, path, headers, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", int(site.port))
    try:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_the_link_is_traded_for_a_strict_cookie_and_leaves_the_address(site):
    response = httpx.get(site.link, trust_env=False)
    assert response.status_code == 303
    assert {"httponly", "samesite=strict"} <= set(
        response.headers["set-cookie"].lower().split("; ")
    )
    assert site.token not in str(response.headers.items())
    assert (site.home / "web-token").stat().st_mode & 0o077 == 0


def test_nothing_is_served_without_the_token(site):
    for path in [*PATHS, "/?token=wrong", "/?token=%C3%A9", f"/api/plugins?token={site.token}"]:
        assert status(site, path, {}) == 401, path
    assert status(site, "/api/stream", UPGRADE) == 403


def test_the_cookie_or_the_key_alone_does_not_open_the_api(site, client):
    both = credentials(client)
    assert status(site, "/api/plugins", both) == 200
    assert status(site, "/api/stream", UPGRADE | both) == 101
    for name, value in both.items():
        assert status(site, "/api/plugins", {name: value}) == 401
        assert status(site, "/api/stream", UPGRADE | {name: value}) == 403


@pytest.mark.parametrize(
    "foreign",
    [
        {"host": "elsewhere.example"},
        {"host": "localhost.example:80"},
        {"origin": "http://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(site, client, foreign):
    for path in [*PATHS, f"/?token={site.token}"]:
        assert status(site, path, credentials(client) | foreign) == 403, path
    assert status(site, "/api/stream", UPGRADE | credentials(client) | foreign) == 403


def test_every_answer_carries_the_content_security_policy(client):
    for path in PATHS:
        policy = client.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy


@pytest.mark.parametrize("kind", ["http", "websocket"])
async def test_a_browser_that_hangs_up_during_an_answer_is_no_error(kind):
    sent = []

    async def closing_socket(message):
        sent.append(message)
        raise trio.BusyResourceError

    await Gate(None, "t" * 32, 80, LOCAL)({"type": kind, "headers": []}, None, closing_socket)
    assert sent


async def test_the_link_on_a_browsers_command_line_works_once():
    gate = Gate(None, "t" * 32, 80, LOCAL)
    link = f"/?token={gate.ticket()}"
    async with httpx.AsyncClient(transport=httpx.ASGITransport(gate)) as client:
        assert (await client.get(f"http://localhost{link}")).status_code == 303
        client.cookies.clear()
        assert (await client.get(f"http://localhost{link}")).status_code == 401


def test_the_agent_cannot_read_the_token(site, client):
    path = site.home / "web-token"
    site.script(call("bash", command=f"cat {path}"), call("read", file_path=str(path)), say("No."))
    id = client.post("/api/sessions", json={}).json()["id"]
    client.post(f"/api/sessions/{id}/messages", json={"text": "Read it."})
    wait_until(lambda: site.requests and len(site.requests[-1].tool_results()) == 2)
    assert site.token not in site.requests[-1].body.decode()


def test_bad_requests_get_a_message(site, client):
    messages = f"/api/sessions/{client.post('/api/sessions', json={}).json()['id']}/messages"
    binary = {"name": "a.bin", "data": "AAAA"}
    for path, body, words in [
        ("/api/sessions", [], "JSON object"),
        ("/api/sessions", {"cwd": "absent"}, "not a folder"),
        ("/api/sessions", {"permission": "all"}, "must be one of"),
        ("/api/sessions", {"model": "no/such"}, "UNKNOWN_MODEL"),
        ("/api/sessions/absent/messages", {"text": "Hi"}, "no session"),
        ("/api/default-model", {"model": "no/such"}, "no provider"),
        ("/api/plugins/tools", {"enabled": False}, "is needed by"),
        ("/api/plugins/web-server", {"enabled": False}, "this page needs"),
        ("/api/prompts/absent", {"outcome": "once"}, "already been answered"),
        (messages, {"text": 1}, "the field text must be text"),
        (messages, {"text": " "}, "empty"),
        (messages, {"text": "/hlep"}, "Did you mean 'help'"),
        (messages, {"text": "", "files": [binary] * 21}, "up to 20"),
        (messages, {"text": "", "files": [{"name": "a", "data": "A"}]}, "Base64"),
    ]:
        response = client.post(path, json=body)
        assert response.is_client_error, response.text
        assert words in response.json()["error"]
    assert "not JSON" in client.post(messages, content=b"{").json()["error"]
    too_large = credentials(client) | {"content-length": str(MAX_BODY_BYTES + 1)}
    assert status(site, messages, too_large, "POST") == 413


def test_wrong_settings_sent_at_once_leave_the_patch_as_it_was(site, client):
    def save(value):
        return client.post("/api/plugins/tool-bash", json={"texts": {"timeout_ms": value}})

    with ThreadPoolExecutor() as pool:
        assert all(answer.is_client_error for answer in pool.map(save, "abcd"))
    assert not (site.home / "profiles/web/cordis.patch.yml").exists()


@pytest.mark.parametrize(
    ("row", "config"), [("web-server", "port: 99999"), ("web-desk", "maxIdle: -1")]
)
def test_a_config_value_out_of_range_is_refused(dsh, row, config):
    dsh.file(dsh.home / "profiles/web/cordis.patch.yml", f"- {{id: {row}, merge: {{{config}}}}}\n")
    result = dsh.run("web", "--no-open", "--port=0")
    assert result.returncode == 2
    assert f"{config.partition(':')[0]} must be" in result.stderr


def test_a_port_that_is_taken_is_named(dsh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = dsh.run("web", "--no-open", f"--port={port}")
    assert result.returncode == 1
    assert f"port {port} is in use" in result.stderr
