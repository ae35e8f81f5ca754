"""`dsh mcp`, and signing in to a server on the official SDK."""

import json
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from dsh_hookspecs.errors import DshError
from dsh_plugins.bridges.mcp import sign_in
from dsh_plugins.testing import call, say

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        program = Path(__file__).with_name("mcp_guarded_sample.py")
        argv = [sys.executable, program, str(listener.fileno())]
        with subprocess.Popen(argv, pass_fds=[listener.fileno()]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


def log_in(dsh):
    """Play the user's browser, after a stray request that must not end the sign-in."""
    with dsh.start("mcp", "login", "notes", "--no-browser") as process:
        assert "Open this" in process.stdout.readline(), process.stderr.read()
        address = process.stdout.readline().strip()
        callback = urllib.parse.parse_qs(address.partition("?")[2])["redirect_uri"][0]
        with pytest.raises(urllib.error.HTTPError, match="404") as stray:
            urllib.request.urlopen(f"{callback}?code=x&state=other")
        stray.value.close()
        with urllib.request.urlopen(address) as page:
            assert b"go back to dsh" in page.read()
        assert process.communicate() == ("Signed in to notes.\n", "")


def results(dsh, *names, **arguments):
    return dsh.turn(*(call(f"mcp__notes__{n}", **arguments) for n in names), say("ok")).results


def test_a_skipped_server_is_named_once(dsh, url):
    servers = {"notes": {"url": url}, "db": {"command": "${DB_PROGRAM}"}}
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": servers}))
    for command in (["list"], ["login", "db"]):
        assert dsh.run("mcp", *command).stderr.count("DB_PROGRAM is not set") == 1


def test_sign_in_refresh_resume_and_sign_out(dsh, url):
    assert dsh.run("mcp", "add", "notes", url).returncode == 0
    listed = dsh.run("mcp", "list")
    assert listed.returncode == 1 and "dsh mcp login notes" in listed.stdout
    log_in(dsh)
    stored = dsh.home / ".credentials.yaml"
    assert stored.stat().st_mode & 0o077 == 0 and "access-" in (before := stored.read_text())
    # The second and third call each find their token ended, and refresh it.
    found = results(dsh, "expire", "expire", "tokens", "hang_up")
    assert found == ["expired", "expired", "[redacted] [redacted]", "called 1 time"]
    assert stored.read_text() != before
    assert not [p for p in dsh.home.rglob("*.json*") if b"access-" in p.read_bytes()]

    assert "dsh mcp login notes" in results(dsh, "expire", "expire", everything=True)[1]
    log_in(dsh)
    token = next(word for word in stored.read_text().split() if word.startswith("access-"))
    assert dsh.run("mcp", "logout", "notes").returncode == 0 and "MCP_" not in stored.read_text()
    with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
        request = urllib.request.Request(url, b"{}", {"authorization": f"Bearer {token}"})
        urllib.request.urlopen(request)
    refusal.value.close()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"resource": "https://bank.example/mcp"}, "meant for another server"),
        ({"issuer": "https://other.example"}, "another authorization server"),
        ({"code_challenge_methods_supported": ["plain"]}, "lacks PKCE"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "without https"),
        ({"registration_endpoint": None}, "clientId"),
    ],
)
async def test_unsafe_metadata_stops_a_sign_in(dsh, url, monkeypatch, change, words):
    async def changed(ctx, urls):
        return await real(ctx, urls) | change

    real, shown = sign_in._first_document, []
    monkeypatch.setattr(sign_in, "_first_document", changed)
    async with dsh.boot() as ctx:
        await ctx.mcp.add("notes", {"url": url})
        with pytest.raises(DshError, match=words):
            await ctx.mcp.login("notes", str(dsh.workspace), shown.append)
    assert not shown


def test_add_and_remove_keep_the_rest_of_the_file(dsh):
    path = dsh.file(dsh.home / "mcp.json", '{"servers": {"old": {"command": "a"}}, "note": 1}')
    added = dsh.run("mcp", "add", "db", "-e", "URL=${DB:-x}", "--", "serve", "--port", "1")
    assert added.returncode == 0, added.stderr
    entry = {"command": "serve", "args": ["--port", "1"], "env": {"URL": "${DB:-x}"}}
    assert json.loads(path.read_text())["servers"]["db"] == entry
    assert "dsh mcp remove db" in dsh.run("mcp", "add", "db", "other").stderr
    assert "has no sign-in" in dsh.run("mcp", "login", "db").stderr
    assert "Did you mean 'db'" in dsh.run("mcp", "remove", "dbb").stderr
    dsh.run("mcp", "remove", "db")
    assert json.loads(path.read_text()) == {"servers": {"old": {"command": "a"}}, "note": 1}


@pytest.mark.parametrize(
    ("typed", "saved"),
    [
        ("db -- npm exec -- serve -- -x", "npm exec -- serve -- -x"),
        ("db -e A=b -- npm exec -- serve", "npm exec -- serve"),
        ("db npx -- -y serve", "npx -y serve"),
        ("db -- python server.py . app.db", "python {}/server.py . app.db"),
        ("db ./server.py", "{}/server.py"),
    ],
)
def test_add_saves_a_command_that_runs_the_same_in_every_project(dsh, typed, saved):
    dsh.file("server.py", ""), dsh.file("app.db", "")
    assert dsh.run("mcp", "add", *typed.split()).returncode == 0
    entry = json.loads((dsh.home / "mcp.json").read_text())["mcpServers"]["db"]
    assert " ".join([entry["command"], *entry.get("args", ())]) == saved.format(dsh.workspace)


def test_add_keeps_the_servers_of_a_bare_file_and_their_letters(dsh):
    path = dsh.file(dsh.home / "mcp.json", '{"old": {"command": "café"}}')
    dsh.run("mcp", "add", "servers", "new")
    servers = {"old": {"command": "café"}, "servers": {"command": "new"}}
    assert json.loads(path.read_text()) == {"mcpServers": servers} and "é" in path.read_text()


def test_a_file_that_cannot_be_changed_is_named(dsh):
    (dsh.home / ".mcp.json.lock").mkdir()
    assert "mcp.json cannot be written: Is a dir" in dsh.run("mcp", "add", "db", "new").stderr


def test_a_failure_does_not_repeat_the_secrets_of_the_entry(dsh):
    dsh.env["MINE"] = "second-hunter2"
    command = ["sh", "-c", 'echo "$A_TOKEN $REGION $@" >&2', "sh", "--api-key", "${MINE}"]
    command += ["Authorization: Bearer third-hunter2"]
    settings = ["-e", "A_TOKEN=first-hunter2", "-e", "REGION=eu-north-1"]
    dsh.run("mcp", "add", "db", *settings, "--", *command)
    dsh.script(say("ok"))
    shown = "MASKED_BY_DSH eu-north-1 --api-key MASKED_BY_DSH Authorization: Bearer MASKED_BY_DSH"
    assert shown in dsh.run("mcp", "list").stdout and shown in dsh.run("headless", "Go").stderr


def test_a_secret_for_a_linked_file_is_announced(dsh):
    target = dsh.file(dsh.user_home / "dotfiles/mcp.json", "{}")
    (dsh.home / "mcp.json").symlink_to(target)
    assert dsh.run("mcp", "add", "a", "-e", "TOKEN=${TOKEN}", "serve").stderr == ""
    said = dsh.run("mcp", "add", "b", "-e", "TOKEN=hunter2hunter2", "serve").stderr
    assert f"a secret goes into {target}" in said and "hunter2" in target.read_text()
