import os
import pty
import signal
import termios

import pytest

from dsh_hookspecs.errors import ConfigError, ModelError
from dsh_plugins.kit import Message, ToolResult, tool
from dsh_plugins.testing import call, fail, say
from dsh_plugins.testing.harness import API_KEY
from model_support import CHAT, gateway

NAME = "DEEPSEEK_API_KEY"
OTHER = "other-0123456789"


def stored(dsh, text):
    path = dsh.file(dsh.home / ".credentials.yaml", text)
    path.chmod(0o600)
    return path


async def test_each_request_takes_the_key_from_the_first_place_that_has_it(dsh):
    del dsh.env[NAME]
    files = [
        stored(dsh, f"version: 1\nrefs: {{{NAME}: stored}}"),
        dsh.file(dsh.home / ".env", f"{NAME}=home"),
        dsh.file(".env", f"\ufeffDEBUG=1\r\nexport {NAME}='project'\r\n"),
    ]
    async with dsh.agent() as agent:
        for path in files:
            dsh.script(say("ok"))
            await agent.run("Hi.")
            path.write_text("")
        assert (await agent.run("Hi.")).code == "MISSING_CREDENTIAL"
    sent = [request.headers["authorization"].split()[1] for request in dsh.requests]
    assert sent == ["stored", "home", "project"]


def test_a_project_cannot_replace_an_exported_key_or_redirect_it(dsh):
    names = ("DEEPSEEK_BASE_URL", "OPENAI_BASE_URL", "HTTPS_PROXY", "SSL_CERT_FILE", "DSH_HOME")
    dsh.file(".env", "".join(f"{name}={dsh.model.url}/moved\n" for name in (*names, NAME)))
    dsh.turn(say("ok"))
    sent = dsh.requests[0]
    assert (sent.path, sent.headers["authorization"]) == ("/chat/completions", f"Bearer {API_KEY}")


async def test_no_dotenv_moves_a_provider(dsh):
    dsh.file(".env", f"OPENAI_BASE_URL={dsh.model.url}\nOPENAI_API_KEY=k")
    async with dsh.boot() as ctx:
        assert ctx.credentials.resolve("OPENAI_API_KEY") == "k"
        assert ctx.llm.providers()["openai"].base_url == "https://api.openai.com/v1"


async def test_a_dotenv_that_cannot_be_read_is_named_only_if_the_key_is_missing(dsh):
    dsh.file(dsh.home / ".env", "OPENAI_API_KEY=k".encode("utf-16"))
    dsh.file(".env", "GEMINI_API_KEY=g")
    async with dsh.boot() as ctx:
        assert ctx.credentials.resolve("GEMINI_API_KEY") == "g"
        with pytest.raises(ModelError, match=r"\.env is not UTF-8"):
            ctx.credentials.resolve("OPENAI_API_KEY")


def test_a_wrong_reference_is_named_and_no_other_key_is_tried(dsh):
    gateway(dsh, CHAT, apiKeyEnv="GW_KYE")
    done = dsh.run("headless", "--fallback-model", "deepseek/deepseek-flash", "hi")
    assert (done.returncode, done.stdout, dsh.requests) == (1, "", [])
    assert "MISSING_CREDENTIAL: GW_KYE is not set" in done.stderr


@pytest.mark.parametrize("key", ["sk-abc123def456", "gsk_abc123DEF456ghi789jkl012"])
def test_a_key_in_place_of_its_name_is_refused_and_not_repeated(dsh, key):
    gateway(dsh, CHAT, apiKeyEnv=key)
    with pytest.raises(ConfigError, match="apiKeyEnv") as raised:
        dsh.turn()
    assert key not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "mode", "advice"),
    [
        (f"refs: {{{NAME}: {OTHER}}}", 0o644, "chmod 600"),
        (f"{NAME}: {OTHER}", 0o600, "must hold"),
        (f"refs: {{{NAME}: !{OTHER} }}", 0o600, "quotes"),
        (f"refs:\n\t{NAME}: {OTHER}", 0o600, "Line 2"),
    ],
)
def test_a_bad_file_is_named_but_never_quoted(dsh, text, mode, advice):
    del dsh.env[NAME]
    stored(dsh, text).chmod(mode)
    message = dsh.turn().end.message
    assert (".credentials.yaml" in message, advice in message, OTHER in message) == (
        True,
        True,
        False,
    )


def test_no_key_reaches_the_log_or_the_model(dsh):
    @tool
    async def leak() -> ToolResult:
        """Show the keys."""
        return ToolResult(f"{API_KEY} {OTHER} placeholder", meta={"diff": [API_KEY]})

    dsh.file(".env", f"OPENAI_API_KEY={OTHER}\nVLLM_API_KEY=placeholder")
    turn = dsh.turn(call("leak"), fail(500, API_KEY), fail(401, f"bad {API_KEY}"), plugins=[leak])
    assert turn.results == ["[redacted] [redacted] placeholder"]
    everything = dsh.logs[-1].read_text() + turn.end.message + dsh.requests[-1].body.decode()
    assert (API_KEY in everything, OTHER in everything) == (False, False)


def test_a_key_in_what_a_plugin_adds_is_hidden(dsh):
    def attach(ctx):
        ctx.on("agent/pre-step", lambda messages: [*messages, Message.user(API_KEY, "file")])

    dsh.turn(say("ok"), plugins=[attach])
    assert b"[redacted]" in dsh.requests[0].body
    assert API_KEY not in dsh.logs[-1].read_text()


def test_a_hidden_key_is_not_written_back_over_the_real_one(dsh):
    path = dsh.file("notes.txt", f"key = {API_KEY}\n")
    rewrite = call("write", file_path="notes.txt", content="key = [redacted]\nmore\n")
    turn = dsh.turn(call("read", file_path="notes.txt"), rewrite, say("ok"))
    assert ("stands for a key" in turn.results[1], API_KEY in path.read_text()) == (True, True)


def test_the_command_stores_lists_and_removes(dsh):
    path = stored(dsh, "version: 1\nrecords: {kept: 1}\nrefs: {OLD_KEY: '123'}")
    assert (
        dsh.run("key", "set", "openai", input=f"{OTHER}\r\n").stdout == "Stored OPENAI_API_KEY.\n"
    )
    assert dsh.run("key", "remove", "OLD_KEY").returncode == 0
    assert (
        path.read_text() == f"version: 1\nrecords:\n  kept: 1\nrefs:\n  OPENAI_API_KEY: {OTHER}\n"
    )
    assert path.stat().st_mode & 0o777 == 0o600
    listed = dict(line.split(maxsplit=1) for line in dsh.run("key").stdout.splitlines())
    assert (listed[NAME], listed["OPENAI_API_KEY"]) == ("environment", str(path))


@pytest.mark.parametrize("words", [["openai", OTHER], [OTHER], ["openai"]])
def test_the_command_takes_no_key_from_an_argument_and_no_empty_one(dsh, words):
    done = dsh.run("key", "set", *words)
    assert (done.returncode, OTHER in done.stderr) == (2, False)
    assert not (dsh.home / ".credentials.yaml").exists()


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_terminal_does_not_echo_the_key_and_echoes_again_afterwards(dsh, interrupt):
    keyboard, terminal = pty.openpty()
    with dsh.start("key", "set", "MY_KEY", stdin=terminal) as process:
        prompt = "Paste MY_KEY (it is not shown): "
        assert process.stderr.read(len(prompt)) == prompt
        assert not termios.tcgetattr(terminal)[3] & termios.ECHO
        if interrupt:
            process.send_signal(signal.SIGINT)
        else:
            os.write(keyboard, f"{OTHER}\n".encode())
        assert process.wait() == (130 if interrupt else 0)
    assert termios.tcgetattr(terminal)[3] & termios.ECHO
    assert (dsh.home / ".credentials.yaml").exists() != interrupt
    os.close(keyboard)
    os.close(terminal)


async def test_a_key_that_the_user_types_is_in_no_log(dsh):
    dsh.script(say("ok"))
    async with dsh.agent() as agent:
        await agent.run(f"my key is {API_KEY}")
        await agent.ctx.get("commands").run(agent, f"/rename about {API_KEY}")
    assert API_KEY.encode() not in dsh.logs[-1].read_bytes() + dsh.requests[0].body


def test_a_hidden_key_is_not_written_over_after_a_resume_either(dsh):
    path = dsh.file("config.py", f"key = '{API_KEY}'")
    dsh.turn(call("read", file_path="config.py"), say("seen"))
    rewrite = call("write", file_path="config.py", content="KEY = '[redacted]'")
    assert "cannot see" in dsh.turn(rewrite, say("done"), resume=True).results[-1]
    assert API_KEY in path.read_text()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_storing_a_key_keeps_every_other_line(dsh, end):
    lines = ["# work", "version: 1", "refs:", "    A: a # until May", "    # A: old", "    B: b"]
    path = stored(dsh, end.join([*lines, ""]))
    async with dsh.boot() as ctx:
        for name, value in (("A", "123"), ("B", None), ("C", "c")):
            ctx.credentials.store(name, value)
    lines[3:] = ["    A: '123' # until May", "    # A: old", "    C: c", ""]
    assert path.read_bytes().decode() == end.join(lines)


async def test_a_key_file_in_another_layout_keeps_its_comments(dsh):
    path = stored(dsh, "refs: {A: a} # mine\n# A: old")
    async with dsh.boot() as ctx:
        ctx.credentials.store("B", "b")
    assert path.read_text() == "# mine\n# A: old\nversion: 1\nrefs:\n  A: a\n  B: b\n"
