import json

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.approval import Answer, Rule
from dsh_plugins.governance import rules
from dsh_plugins.kit import Allow, Ask, ConfigError, ToolCall, tool
from dsh_plugins.testing import call, execute, say
from support import git

OUT = {"sandbox_permissions": "danger-full-access", "justification": "it is outside"}


class User:
    """A plugin that gives these answers, and keeps the requests."""

    def __init__(self, *outcomes):
        self.outcomes, self.requests = list(outcomes), []

    def apply(self, ctx):
        async def answer(request):
            self.requests.append(request)
            return Answer(*self.outcomes.pop(0).split(":"))

        ctx.on("approval/request", answer)


def configure(dsh, **rules):
    dsh.patch(f"- {{id: permission, config: {rules}}}")


async def child_of(parent, cwd=None, **choices):
    options = AgentOptions(parent=parent, cwd=cwd and str(cwd), choices=choices)
    return await parent.ctx.get("agents").start(options)


async def test_an_escalation_is_shown_and_holds_for_one_call(dsh):
    user = User("once", "rejected:use the workspace")
    async with dsh.agent(user) as agent:
        await execute(agent, "bash", command="touch a", workdir="..", **OUT)
        await execute(agent, "bash", command="touch ../b")
        refused = await execute(agent, "bash", command="touch ../c", **OUT)
    assert [(dsh.user_home / name).exists() for name in "abc"] == [True, False, False]
    assert refused.error == "TOOL_DENIED" and "use the workspace" in refused.text
    assert user.requests[0].detail == f"cd {dsh.user_home}\ntouch a"
    outcomes = [event.data["outcome"] for event in dsh.events("approval/decided")]
    assert outcomes == ["once", "rejected"]


async def test_a_write_is_shown_as_a_diff_of_its_real_target(dsh):
    target = dsh.file(dsh.user_home / "real/a.txt", "one\ntwo\n")
    (dsh.workspace / "out").symlink_to(target.parent)
    secret = dsh.file(dsh.user_home / ".netrc", "MADE-UP")
    user = User("once", "rejected")
    async with dsh.agent(user) as agent:
        await execute(agent, "read", file_path="out/a.txt")
        change = {"file_path": "out/a.txt", "old_string": "two", "new_string": "2"}
        assert str(target) in (await execute(agent, "edit", **change)).text
        await execute(agent, "edit", **change, **OUT)
        await execute(agent, "write", file_path=str(secret), content="x", **OUT)
    shown, closed = (request.detail for request in user.requests)
    assert shown == f"--- {target}\n+++ {target}\n@@ -1,2 +1,2 @@\n one\n-two\n+2"
    assert target.read_text() == "one\n2\n" and "MADE-UP" not in closed


@pytest.mark.parametrize("preset", ["workspace-write", "danger-full-access"])
async def test_a_preset_that_is_no_wider_asks_nothing(dsh, preset):
    async with dsh.agent(permission=preset) as agent:
        result = await execute(
            agent, "bash", command="echo a", sandbox_permissions="workspace-write"
        )
    assert result.text == "a" and not dsh.events("approval")


def test_with_nobody_to_ask_the_caller_is_told(dsh):
    dsh.script(call("bash", command="touch ../a", **OUT), say("I could not."))
    done = dsh.run("headless", "go")
    assert "nobody is there" in dsh.requests[1].tool_results()[0]
    assert "danger-full-access:bash(touch ../a)" in done.stderr
    assert not (dsh.user_home / "a").exists()


async def test_a_cancelled_question_is_closed_in_the_log(dsh):
    async with dsh.agent() as agent:

        async def wait(request):
            agent.cancel()
            await trio.sleep_forever()

        agent.ctx.on("approval/request", wait)
        dsh.script(call("bash", command="true", **OUT))
        assert (await agent.run("go")).kind == "aborted"
    assert dsh.events("approval")[-1].data["outcome"] == "cancelled"


async def test_always_is_remembered_for_that_command_and_project(dsh):
    async with dsh.agent(User("always")) as agent:
        await execute(agent, "bash", command="touch ../a", **OUT)
    async with dsh.agent() as agent:
        assert not (await execute(agent, "bash", command="touch ../a", **OUT)).error
        assert (await execute(agent, "bash", command="touch ../a; touch ../b", **OUT)).error
        other = await agent.ctx.get("agents").start(AgentOptions(cwd=str(dsh.user_home / "tmp")))
        assert (await execute(other, "bash", command="touch ../a", **OUT)).error


async def test_a_command_is_let_out_only_where_it_was_allowed(dsh):
    kept = dsh.file(dsh.user_home / "other/build", "mine")
    (dsh.workspace / "link").symlink_to(kept.parent)
    user = User("always", "rejected", "rejected")
    async with dsh.agent(user) as agent:
        for workdir in (".", ".", "../other", "link"):
            await execute(agent, "bash", command="rm -f build", workdir=workdir, **OUT)
    offers = [request.rule for request in user.requests]
    assert kept.exists() and offers == ["danger-full-access:bash(rm -f build)", None, None]


async def test_the_longer_pattern_wins_between_a_question_and_a_way_out(dsh):
    ways_out = [f"danger-full-access:bash({pattern})" for pattern in ("touch ../a", "mkdir *")]
    configure(dsh, ask=["bash(touch *)", "bash(mkdir ../b)"], allow=ways_out)
    async with dsh.agent() as agent:
        assert not (await execute(agent, "bash", command="touch ../a", **OUT)).error
        assert "says to ask" in (await execute(agent, "bash", command="touch ../a")).text
        for command in ("mkdir ../b", "touch ../a; mkdir ../b"):
            assert "says to ask" in (await execute(agent, "bash", command=command, **OUT)).text


async def test_a_relative_path_allows_nothing_outside_the_workspace(dsh):
    patterns = ("**/*.md", "./*.txt", "**/workspace/**")
    configure(dsh, allow=[f"danger-full-access:edit({pattern})" for pattern in patterns])
    user = User(*["rejected"] * 4)
    async with dsh.agent(user) as agent:
        for path in ("docs/a.md", "../a.md", "../a.txt", "a.sh", "./~/a"):
            await execute(agent, "write", file_path=path, content="", **OUT)
    offers = [request.rule.partition("(")[2][:-1] for request in user.requests]
    assert offers == [f"{dsh.user_home}/a.md", f"{dsh.user_home}/a.txt", "a.sh", "./~/a"]


@pytest.mark.parametrize(
    ("url", "verdict"),
    [
        ("https://docs.a.test/b/c", "allow"),
        ("https://b.test/.a.test/", "ask"),
        ("https://b.test?.a.test/", "ask"),
    ],
)
def test_a_wildcard_in_a_host_stays_in_the_host(url, verdict):
    known = [Rule("ask", "web_fetch"), Rule("allow", "web_fetch(https://*.a.test/*)")]
    call, subject = ToolCall("", "web_fetch", {}, None), rules.Subject("web_fetch", url)
    assert rules.decide(known, call, [subject], None).verdict == verdict


async def test_a_secret_that_would_match_nothing_is_refused(dsh):
    dsh.settings("sandbox-policy: {secrets: [$HOME/private]}")
    with pytest.raises(ConfigError, match="must be one file or folder"):
        async with dsh.boot():
            pass


async def test_full_access_says_that_it_keeps_the_network(dsh, capsys):
    async with dsh.agent(permission="danger-full-access", no_network=True):
        assert "the network stays on" in capsys.readouterr().err


async def test_the_log_of_an_approval_holds_no_key(dsh):
    key = dsh.env["DEEPSEEK_API_KEY"]
    dsh.file("config", f"key = {key}\n")
    configure(dsh, ask=["write"])
    async with dsh.agent(User(f"rejected:keep {key}")) as agent:
        await execute(agent, "write", file_path="config", content="")
    asked, decided = (event.data for event in dsh.events("approval"))
    assert "-key = [redacted]" in asked["detail"] and decided["feedback"] == "keep [redacted]"


async def test_a_question_about_a_link_shows_where_it_leads(dsh):
    (dsh.workspace / "notes").symlink_to(target := dsh.file(dsh.user_home / "diary", ""))
    configure(dsh, ask=["read"])
    async with dsh.agent(user := User("rejected")) as agent:
        await execute(agent, "read", file_path="notes")
    assert str(target) in user.requests[0].detail


async def test_only_a_rule_that_names_the_preset_opens_the_sandbox(dsh):
    configure(
        dsh,
        allow=["bash", "danger-full-access:write(~/ok)"],
        deny=["danger-full-access:edit(*.sh)"],
    )
    async with dsh.agent(
        lambda ctx: ctx.on("tools/pre-execute", lambda call: Allow(approved=True))
    ) as agent:
        assert "nobody" in (await execute(agent, "bash", command="true", **OUT)).text
        assert not (await execute(agent, "write", file_path="../ok", content="", **OUT)).error
        assert (
            "forbids" in (await execute(agent, "write", file_path="a.sh", content="", **OUT)).text
        )


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git status", "allow"),
        ("git  'status' 2>&1 | head -3", "allow"),
        ("git log", "allow"),
        ("git log -p -- '*.py' && git status", "allow"),
        ("git status; rm x", "ask"),
        ("git status\nrm x", "ask"),
        ("git status & rm x", "ask"),
        ("git status --short", "ask"),
        ("git log $(rm x)", "ask"),
        ('git log "`rm x`"', "ask"),
        ("git log > x", "ask"),
        ("git log <(rm x)", "ask"),
        ("git log #'\nrm x #'", "ask"),
        ("git log \\'; rm x \\'", "ask"),
        ("GIT_PAGER=x git log", "ask"),
        ("./git log", "ask"),
        ("git log --output x", "ask"),
        ("git logs", "ask"),
        ("git status && git push", "deny"),
    ],
)
def test_a_shell_rule_passes_only_what_it_names(command, verdict):
    known = [
        Rule("ask", "bash"),
        Rule("ask", "bash(git log --output *)"),
        Rule("deny", "bash(git push *)"),
        *(Rule("allow", text) for text in ("bash(git status)", "Bash(git log:*)", "bash(head *)")),
    ]
    call, subject = ToolCall("", "bash", {}, None), rules.Subject("bash", command, is_bash=True)
    assert rules.decide(known, call, [subject], None).verdict == verdict


async def test_path_rules_judge_the_real_file(dsh):
    configure(dsh, deny=["edit(locked/**)", "Read(*.pem)"], ask=["edit"], allow=["edit(docs/**)"])
    dsh.file("docs/a/key.PEM", "x"), dsh.file("locked/x", "")
    (dsh.workspace / "docs/link").symlink_to("../locked")
    async with dsh.agent() as agent:

        async def write(path):
            return (await execute(agent, "write", file_path=path, content="")).text

        assert "Created" in await write("docs/a/b.md")
        assert "nobody" in await write("docs/../b.md")
        assert "forbids" in await write("docs/link/b.md")
        assert "forbids" in (await execute(agent, "read", file_path="docs/a/key.PEM")).text


async def test_always_silences_a_rule_but_never_a_plugin(dsh):
    configure(dsh, ask=["bash(true)"], allow=["bash(false)"])
    user = User("always", "once")
    async with dsh.agent(user) as agent:
        await execute(agent, "bash", command="true")
        await execute(agent, "bash", command="true")
        agent.ctx.on("tools/pre-execute", lambda call: Ask("mine"))
        await execute(agent, "bash", command="false")
    assert [request.rule for request in user.requests] == ["bash(true)", None]


@pytest.mark.parametrize(("read_only", "error"), [(True, None), (False, "TOOL_DENIED")])
async def test_read_only_holds_for_the_tools_of_a_server(dsh, read_only, error):
    @tool(read_only=read_only)
    async def mcp__notes__use() -> str:
        """Use a note."""
        return "used"

    async with dsh.agent(mcp__notes__use, permission="read-only") as agent:
        assert (await execute(agent, "mcp__notes__use")).error == error


async def test_the_command_changes_the_preset_and_the_rules(dsh):
    async with dsh.agent() as agent:

        async def command(line):
            return await agent.ctx.get("commands").run(agent, f"/permission {line}")

        await command("deny bash(touch b)")
        assert "forbids" in (await execute(agent, "bash", command="touch b")).text
        assert (await command("read-only")).text == "Preset: read-only\ndeny bash(touch b)"
        assert (await command("forget bash(touch b)")).text == "Preset: read-only"
        assert "exit code" in (await execute(agent, "bash", command="touch b")).text
        for line in ("readonly", "allow git status", "forget bash", "deny"):
            assert (await command(line)).failed


@pytest.mark.parametrize(
    ("first", "later"), [("read-only", "read-only"), ("danger-full-access", "workspace-write")]
)
async def test_a_resumed_session_is_never_wider_than_the_default(dsh, first, later):
    dsh.script(say("ok"))
    async with dsh.agent(permission=first) as agent:
        await agent.run("go")
    async with dsh.agent(resume=True) as agent:
        assert agent.ctx.get("permission").preset(agent) == later


async def test_a_child_never_has_more_than_its_parent(dsh):
    async with dsh.agent(User("once")) as parent:
        wide = await child_of(parent, permission="danger-full-access")
        narrow = await child_of(parent, permission="read-only")
        await execute(wide, "bash", command="touch a ../b")
        await execute(narrow, "bash", command="touch c")
        assert "limited to" in (await execute(narrow, "bash", command="touch d", **OUT)).text
        await execute(wide, "bash", command="touch ../e", **OUT)
        parent.ctx.get("sandbox_policy").adjust(lambda _, own: own._replace(mode="read-only"))
        await execute(wide, "bash", command="touch f")
        assert "limited to" in (await execute(wide, "bash", command="touch g", **OUT)).text
    assert [path.name for path in dsh.workspace.iterdir()] == ["a"]
    assert not (dsh.user_home / "b").exists() and (dsh.user_home / "e").exists()


async def test_a_child_in_a_worktree_keeps_its_parents_limits(dsh, backend):
    git(dsh.workspace, "init")
    git(dsh.workspace, "commit", "--allow-empty", "-m", "first")
    git(dsh.workspace, "worktree", "add", tree := dsh.home / "worktrees/one")
    commit = "touch a && git add a && git -c user.name=A -c user.email=a@b commit -qm second"
    async with dsh.agent() as parent:
        parent.ctx.get("permission").remember(str(dsh.workspace), "deny", "bash(rm *)")
        child = await child_of(parent, tree)
        assert (await execute(child, "bash", command=commit)).meta["exitCode"] == 0
        await execute(child, "bash", command=f"touch {dsh.workspace}/b ../c; echo x > .git")
        assert "forbids" in (await execute(child, "bash", command="rm a")).text
        parent.ctx.get("permission").choose(parent, "read-only")
        await execute(child, "bash", command="touch d")
    assert git(tree, "log", "--format=%s") == "second\nfirst\n"
    assert not any(p.exists() for p in (dsh.workspace / "b", tree.parent / "c", tree / "d"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("permission: {deny: [git push]}", "is not a rule"),
        ("permission: {deny: ['bash(rm *']}", "is not a rule"),
        ("sandbox-policy: {secrets: ['*.pem']}", "must be one file or folder"),
        ("sandbox-policy: {mode: readonly}", "read-only"),
    ],
)
def test_a_setting_that_would_not_guard_stops_the_start(dsh, settings, words):
    dsh.settings(settings)
    with pytest.raises(ConfigError, match=words):
        dsh.turn()


def test_a_misspelt_tool_in_a_rule_is_named(dsh, capsys):
    configure(dsh, deny=["bsah(rm *)", "mcp__later__x", "terminal_send"])
    dsh.turn(say("ok"))
    assert capsys.readouterr().err.count("Did you mean 'bash'?") == 1


@pytest.mark.parametrize("content", ["{", "[1]", '{"%s": {"bash": "maybe"}}'])
def test_a_damaged_file_of_rules_stops_the_start(dsh, content):
    dsh.file(dsh.home / "permissions.json", content.replace("%s", str(dsh.workspace)))
    with pytest.raises(ConfigError, match=r"permissions\.json"):
        dsh.turn()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_rules_that_were_typed_into_the_file_hold(dsh, encoding):
    typed = json.dumps({f"{dsh.workspace}/": {" Bash(rm:*) ": "deny"}}, indent="\t")
    dsh.file(dsh.home / "permissions.json", typed.replace("\n", "\r\n").encode(encoding))
    async with dsh.agent() as agent:
        assert (await execute(agent, "bash", command="rm a")).error == "TOOL_DENIED"


async def test_an_edit_without_old_text_is_shown_as_its_new_text_once(dsh):
    dsh.file("a.txt", "one\ntwo\n")
    async with dsh.agent(user := User("rejected")) as agent:
        await execute(agent, "edit", file_path="a.txt", old_string="", new_string="x\n", **OUT)
    assert user.requests[0].detail.split("\n")[3:] == ["+x"]
