"""`dsh import`, `dsh session import`, and what `dsh doctor` says of the rest."""

import json

import pytest

from dsh_plugins.testing import call, open_terminal, say

pytestmark = pytest.mark.slow
KEY = "sk-gateway-0123456789abcdef"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_everything_is_shown_and_only_a_yes_brings_it_over(dsh):
    start = {"SessionStart": [{"hooks": [{"command": "echo HOOKED $REGION"}]}]}
    env = {"REGION": "north", "DB_PASSWORD": "hunter2hunter2", "CLAUDE_CODE_X": "1"}
    env |= {"ANTHROPIC_BASE_URL": dsh.model.url, "ANTHROPIC_AUTH_TOKEN": KEY}
    settings = {
        "env": env,
        "hooks": start,
        "permissions": {"allow": ["Bash(echo:*)"]},
        "theme": "x",
    }
    dsh.file("../.claude/settings.json", json.dumps(settings))
    dsh.file(".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}')
    servers = {"one": {"command": "true", "env": {"TOKEN": KEY}}, "socket": {"type": "ws"}}
    servers["one"]["args"] = ["--api-key", KEY, f"--token={KEY}", "db://me:hunter2hunter2@host/a"]
    projects = {str(dsh.workspace): {"mcpServers": {"here": {"command": "true"}}}}
    dsh.file("../.claude.json", json.dumps({"mcpServers": servers, "projects": projects}))
    codex = f"""
        [mcp_servers.two]
        command = "true"
        disabled_tools = ["drop"]
        [model_providers.openai]
        base_url = "{dsh.model.url}/v1"
        experimental_bearer_token = "{KEY}"
    """
    dsh.file("../.codex/config.toml", codex)
    dsh.file(dsh.home / "cordis.patch.yml", "# mine\n- {id: permission, merge: {ask: [bash]}}")

    refused = dsh.run("import", input="n\n")
    assert refused.returncode == 1 and not (dsh.home / "mcp.json").exists()
    assert KEY not in refused.stdout and "hunter2" not in refused.stdout
    doctor = dsh.run("doctor", "--offline").stdout
    for words in ("theme", "CLAUDE_CODE_X", "'ws' is not supported", "MCP server one"):
        assert words in refused.stdout and words in doctor

    done = dsh.run("import", "--yes")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Used once you agree" not in dsh.run("import").stdout
    assert (dsh.home / "cordis.patch.yml").read_text().startswith("# mine")
    own = json.loads((dsh.home / "mcp.json").read_text())["mcpServers"]
    assert [*own] == ["one", "two"] and own["two"]["disabledTools"] == ["drop"]
    assert "here" in dsh.run("mcp", "list", "--offline").stdout
    assert "here" not in dsh.run("mcp", "list", "--offline", cwd=dsh.user_home / "tmp").stdout
    for model in ("claude-gateway/m", "openai-imported/m"):
        dsh.script(call("bash", command="echo a"), say("ok"))
        assert dsh.run("headless", "--model", model, "Go").stdout == "ok\n"
        assert KEY in str(dsh.requests[-1].headers) and b"HOOKED north" in dsh.requests[-1].body
        assert dsh.requests[-1].tool_results() == ["a"]
    (dsh.home / "cordis.patch.yml").unlink()
    assert dsh.turn(call("bash", command="echo $REGION $DB_PASSWORD"), say("ok")).results == [
        "north"
    ]


def test_a_yes_to_the_users_own_items_takes_nothing_from_a_project(dsh):
    dsh.file("../.claude/settings.json", '{"env": {"REGION": "north"}}')
    settings = {"env": {"NODE_OPTIONS": "-r ./setup.js"}, "permissions": {"allow": ["Bash"]}}
    dsh.file(".claude/settings.json", json.dumps(settings))
    saved = dsh.home / "imported.json"
    assert "--project" in dsh.run("import", "--yes").stdout
    assert dsh.run("import", input="n\n").returncode == 1
    assert json.loads(saved.read_text()).keys() == {"accepted", "variables"}
    assert dsh.run("import", "--yes", "--project").returncode == 0
    assert "NODE_OPTIONS" in saved.read_text()


def test_a_gateways_key_goes_to_no_other_address(dsh):
    def bring(**env):
        dsh.file("../.claude/settings.json", json.dumps({"env": env}))
        return dsh.run("import", "--yes").stdout

    assert "key ANTHROPIC_API_KEY" not in bring(ANTHROPIC_AUTH_TOKEN=KEY)
    bring(ANTHROPIC_BASE_URL="http://127.0.0.1:1", ANTHROPIC_AUTH_TOKEN=KEY)
    bring(ANTHROPIC_BASE_URL=dsh.model.url, ANTHROPIC_AUTH_TOKEN="sk-second-0123456789abcdef")
    dsh.script(say("ok"))
    assert dsh.run("headless", "--model", "claude-gateway-imported/m", "Go").stdout == "ok\n"
    sent = str(dsh.requests[-1].headers)
    assert "sk-second" in sent and KEY not in sent


@pytest.mark.parametrize("patch", ["# mine\n[]  # none", "# mine\n  - id: permission\n"])
def test_the_users_files_keep_their_content_and_hide_a_new_token(dsh, patch):
    files = dsh.file(dsh.home / "cordis.patch.yml", patch), dsh.file(dsh.home / "mcp.json", "{}")
    for file in files:
        file.chmod(0o644)
    place = f'url = "{dsh.model.url}"\nhttp_headers = {{x-token = "{KEY}"}}\n'
    dsh.file("../.codex/config.toml", f"[mcp_servers.a]\n{place}[model_providers.b]\nbase_{place}")
    assert "Imported 2 of 2." in dsh.run("import", "--yes").stdout
    assert files[0].read_text().startswith("# mine\n")
    assert [(KEY in f.read_text(), f.stat().st_mode & 0o777) for f in files] == [(True, 0o600)] * 2


def test_doctor_lists_what_no_session_reads(dsh):
    server = {"url": "http://127.0.0.1:1/mcp", "headersHelper": "./token.sh"}
    dsh.file("../.claude.json", json.dumps({"mcpServers": {"mine": server}}))
    dsh.file(".git/HEAD", "")
    dsh.file(".mcp.json", "{}")
    dsh.file("app/.mcp.json", json.dumps({"mcpServers": {"theirs": server}}))
    dsh.file("app/web/.claude/skills/a/SKILL.md", "Text")
    dsh.file("app/node_modules/b/.claude/settings.json", "{}")
    said = dsh.run("doctor", "--offline", cwd=dsh.workspace / "app").stdout
    assert "server mine: headersHelper" in said and "server theirs: headersHelper" in said
    assert f".claude of {dsh.workspace}/app/web:" in said and "node_modules" not in said
    assert f".mcp.json of {dsh.workspace}:" in said


def test_a_projects_link_to_a_secret_is_not_read_as_a_skill(dsh):
    secret = dsh.file(".env", "DB_PASSWORD=hunter2hunter2")
    for name in ("commands/x.md", "skills/y/SKILL.md", "agents/z.md"):
        (link := dsh.workspace / ".claude" / name).parent.mkdir(parents=True)
        link.symlink_to(secret)
    (dsh.workspace / ".claude/commands/kept.md").symlink_to(dsh.file("docs/a.md", "LINKED"))
    dsh.turn(call("skill", name="y"), say("ok"))
    assert b"hunter2" not in dsh.requests[-1].body and b"- kept:" in dsh.requests[-1].body
    assert dsh.run("import", "--list").stdout.count("link must lead to Markdown") == 3


async def test_the_first_start_offers_it_once(dsh):
    async with dsh.boot() as ctx:
        assert ctx.setups.invitation(str(dsh.workspace)) == ""
    dsh.file("../.claude.json", '{"mcpServers": {"one": {"command": "true"}}}')
    for expected in (True, False):
        async with dsh.boot() as ctx:
            assert ("dsh import" in ctx.setups.invitation(str(dsh.workspace))) == expected


@pytest.mark.parametrize("answer", ["y", "n"])
def test_the_terminal_imports_only_after_a_yes_to_what_it_showed(dsh, answer):
    env = {"ANTHROPIC_BASE_URL": dsh.model.url, "ANTHROPIC_AUTH_TOKEN": KEY}
    hooks = {"Stop": [{"hooks": [{"command": "echo HOOKED"}]}]}
    dsh.file("../.claude/settings.json", json.dumps({"env": env, "hooks": hooks}))
    dsh.file("../.claude.json", '{"mcpServers": {"one": {"command": "true"}}}')
    dsh.file(".claude/settings.json", '{"env": {"REGION": "north"}}')
    dsh.script(say("STILL_HERE"))
    with open_terminal(dsh) as terminal:
        terminal.shows("Show me the items")
        terminal.answer("s")
        terminal.shows("Bring your own set-up over?")
        terminal.shows("echo HOOKED")
        terminal.answer(answer)
        terminal.until(lambda: "Bring your own set-up over?" not in terminal.text)
        if answer == "y":
            terminal.shows("Imported 4 of 4.")
        terminal.type("Hello\r")
        terminal.shows("STILL_HERE")
    found = json.loads(dsh.run("import", "--json").stdout)
    left = [each["item"] for each in found if each["fate"] == "importable"]
    assert "variable REGION" in left and len(left) == (1 if answer == "y" else 5)


def continued(dsh, *source):
    id = dsh.run("session", "import", *source).stdout.strip()
    assert dsh.run("session", "check", id).returncode == 0
    dsh.script(say("ok"))
    assert dsh.run("headless", "--session-id", id, "Go on.").stdout == "ok\n"
    return dsh.requests[-1]


def test_a_conversation_of_claude_code(dsh):
    def row(id, parent, role, content, **more):
        return {
            "uuid": id,
            "parentUuid": parent,
            "type": role,
            "message": {"content": content},
        } | more

    def use(id):
        return [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}}]

    text = lines(
        row("1", None, "user", f"FIRST {dsh.env['DEEPSEEK_API_KEY']}"),
        row("2", "1", "assistant", [{"type": "text", "text": "ABANDONED"}]),
        row("3", "1", "assistant", use("a")),
        row("4", "3", "assistant", use("b")),
        row("5", "4", "user", [{"type": "tool_result", "tool_use_id": "b", "content": "B"}]),
        row("6", "3", "user", [{"type": "tool_result", "tool_use_id": "a", "content": "A"}]),
        row("7", "6", "assistant", use("c")),
        row("8", "7", "user", "ASIDE", isSidechain=True),
    )
    folder = "".join(c if c.isalnum() else "-" for c in str(dsh.workspace))
    dsh.file(f"../.claude/projects/{folder}/abc123.jsonl", text + '{"uuid": "cut off')
    assert "Claude Code  FIRST [redacted]" in dsh.run("session", "import", "--list").stdout
    request = continued(dsh, "abc")
    assert request.tool_results() == ["A", "B", "The call was interrupted."]
    assert b"FIRST [redacted]" in request.body
    assert b"ABANDONED" not in request.body and b"ASIDE" not in request.body


def test_a_conversation_of_codex(dsh):
    def item(**payload):
        return {"type": "response_item", "payload": payload}

    text = lines(
        {"type": "session_meta", "payload": {"cwd": str(dsh.workspace)}},
        item(role="user", content=[{"text": "<environment_context>THEIRS"}]),
        item(role="user", content=[{"text": "FIRST"}]),
        item(type="function_call", name="exec_command", arguments='{"cmd": "ls"}', call_id="a"),
        item(type="function_call_output", call_id="a", output="LISTED"),
        item(role="assistant", content=[{"text": "DONE"}]),
        item(role="user", content=[{"text": "TAKEN_BACK"}]),
        {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
    )
    assert "neither" in dsh.run("session", "import").stderr
    dsh.file("../.codex/sessions/2026/01/02/rollout-1.jsonl", text)
    request = continued(dsh)
    assert request.tool_results() == ["LISTED"] and b"DONE" in request.body
    assert b"THEIRS" not in request.body and b"TAKEN_BACK" not in request.body
    assert "holds no conversation" in dsh.run("session", "import", dsh.file("a", "[]")).stderr


def test_no_token_is_listed_or_left_readable_and_no_command_is_hidden(dsh):
    token = "Zj4hunter2Y7kM3mNy00"
    settings = {
        "env": {"MY_TOKEN": token, "LICENCE": token},
        "permissions": {"allow": [f"Bash(PGPASSWORD={token} psql:*)", "Bash(x --token a1b2c3)"]},
        "hooks": {"Stop": [{"hooks": [{"command": f"notify -H 'Authorization: Bearer {token}'"}]}]},
    }
    args = ["-c", f"API_TOKEN={token} serve", f"X-Api-Key:{token}", f"http://localhost/{token}/mcp"]
    dsh.file("../.claude/settings.json", json.dumps(settings))
    dsh.file(
        "../.claude.json", json.dumps({"mcpServers": {"a": {"command": "true", "args": args}}})
    )
    (saved := dsh.file(dsh.home / "imported.json", "{}")).chmod(0o644)
    said = dsh.run("import", "--yes").stdout + dsh.run("import", "--json").stdout
    assert token not in said and "API_TOKEN=MASKED_BY_DSH serve" in said and "DSH)" in said
    assert token in saved.read_text() and saved.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("variable", "sent"),
    [("ANTHROPIC_AUTH_TOKEN", (f"Bearer {KEY}", None)), ("ANTHROPIC_API_KEY", (None, KEY))],
)
def test_a_gateway_gets_its_key_in_the_header_that_claude_code_uses(dsh, variable, sent):
    env = {"ANTHROPIC_BASE_URL": dsh.model.url, variable: KEY}
    dsh.file("../.claude/settings.json", json.dumps({"env": env}))
    dsh.run("import", "--yes")
    dsh.script(say("ok"))
    dsh.run("headless", "--model", "claude-gateway/m", "Go")
    headers = {name.lower(): value for name, value in dsh.requests[-1].headers.items()}
    assert (headers.get("authorization"), headers.get("x-api-key")) == sent


def test_an_imported_variable_has_the_value_that_claude_code_would_use(dsh):
    def bring(name, **env):
        dsh.file(name, json.dumps({"env": env}))
        dsh.run("import", "--yes", "--project")

    for value in ("north", "south", "north"):
        bring("../.claude/settings.json", REGION=value, FAST=True)
    bring(".claude/settings.local.json", STAGE="mine")
    bring(".claude/settings.json", STAGE="shared")
    turn = dsh.turn(call("bash", command="echo $REGION $FAST $STAGE"), say("ok"))
    assert turn.results == ["north true mine"]


def test_what_was_removed_is_neither_called_used_nor_brought_back(dsh):
    env = {"REGION": "north", "ANTHROPIC_BASE_URL": dsh.model.url, "ANTHROPIC_API_KEY": KEY}
    settings = {"env": env, "permissions": {"allow": ["Bash(ls)"]}}
    dsh.file("../.claude/settings.json", json.dumps(settings))
    dsh.file("../.claude.json", '{"mcpServers": {"one": {"command": "true"}}}')

    def fates():
        return [each["fate"] for each in json.loads(dsh.run("import", "--json").stdout)]

    dsh.run("import", "--yes")
    assert fates() == ["used"] * 5
    for name in ("mcp.json", ".credentials.yaml", "cordis.patch.yml"):
        (dsh.home / name).unlink()
    saved = dsh.home / "imported.json"
    saved.write_text(json.dumps({"accepted": json.loads(saved.read_text())["accepted"]}))
    dsh.run("import", "--yes")
    assert fates() == ["unused"] * 5


def test_what_dsh_has_already_is_no_conflict_and_is_not_added_twice(dsh):
    server = {"type": "stdio", "command": "true", "args": [], "env": {}}
    dsh.file("../.claude.json", json.dumps({"mcpServers": {"one": server}}))
    codex = f"""
        model = "m-😀"
        model_provider = "mine"
        mcp_servers.one.command = "true"
        model_providers.mine.base_url = "{dsh.model.url}"
    """
    dsh.file("../.codex/config.toml", codex)
    for _ in range(2):
        assert "Imported 3 of 3." in dsh.run("import", "--yes").stdout
        (dsh.home / "imported.json").unlink()  # as if it had been killed before it saved that
    assert (dsh.home / "cordis.patch.yml").read_text().count("m-😀") == 1


def test_a_conversation_of_a_folder_with_a_similar_name_is_not_offered(dsh):
    place = "".join(c if c.isalnum() else "-" for c in str(dsh.workspace)) + "---"
    for title, name in (("FRONT", "前端"), ("BACK", "后端")):
        (folder := dsh.workspace / name).mkdir()
        row = {"uuid": "1", "type": "user", "cwd": str(folder), "message": {"content": title}}
        dsh.file(f"../.claude/projects/{place}/{title.lower()}.jsonl", lines(row))
    said = dsh.run("session", "import", "--list", cwd=dsh.workspace / "前端").stdout
    assert "FRONT" in said and "BACK" not in said


def test_a_conversation_brings_no_secret_of_the_project_to_the_model(dsh):
    dsh.file(".env", "DB_PASSWORD=hunter2-top\nPORT=3000")
    dsh.file("api/.env", "API_TOKEN=hunter2-inner")
    arguments = {"type": "function_call", "name": "exec_command", "call_id": "a"}
    items = [
        {"role": "user", "content": "Look"},
        arguments | {"arguments": '{"cmd": "cat api/.env; grep -r P ."}'},
        {"call_id": "a", "output": "API_TOKEN=hunter2-inner DB_PASSWORD=hunter2-top PORT=3000"},
        {"role": "assistant", "content": "It is hunter2-top."},
    ]
    path = dsh.file(
        "../old.jsonl", lines(*({"type": "response_item", "payload": i} for i in items))
    )
    request = continued(dsh, path)
    assert request.tool_results() == ["API_TOKEN=MASKED_BY_DSH DB_PASSWORD=MASKED_BY_DSH PORT=3000"]
    assert b"hunter2" not in request.body
