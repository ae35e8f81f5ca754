import os
import select
import signal
import socket
import sys
from types import SimpleNamespace

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.execution import Command
from dsh_plugins.execution.backends import landlock
from dsh_plugins.testing import call, execute, say
from scene import Scene
from support import git, wait_until

pytestmark = pytest.mark.usefixtures("backend")


def shell(dsh, *commands, **choices):
    return dsh.turn(*[call("bash", command=c) for c in commands], say("ok"), **choices).results


def world_of(agent):
    return agent.ctx.get("subprocess"), agent.ctx.get("sandbox_policy").for_agent(agent)


def test_writes_stay_in_the_workspace_and_the_private_folders(dsh):
    outside = dsh.file(dsh.user_home / "notes", "mine")
    allowed, refused = shell(
        dsh,
        "touch a $TMPDIR/a && mkdir -p ~/.cache && mv a $TMPDIR/b && echo fine >/dev/stdout",
        f"echo x > {outside}; truncate -s0 {outside}; rm {outside}; touch {dsh.home}/patch",
    )
    assert allowed == "fine" and "sandbox_permissions" in refused
    assert outside.read_text() == "mine" and not (dsh.home / "patch").exists()
    assert not os.listdir(dsh.user_home / "tmp")


def test_read_only_and_full_access(dsh):
    shell(dsh, "touch a", permission="read-only")
    shell(dsh, "touch ../b", permission="danger-full-access")
    assert not (dsh.workspace / "a").exists() and (dsh.user_home / "b").exists()


def test_secrets_are_closed_to_every_tool(dsh):
    for name in (".ssh/id", ".netrc", ".dsh/.env"):
        dsh.file(dsh.user_home / name, "MADE-UP")
    dsh.file(dsh.user_home / "open.txt", "MADE-PUBLIC")
    (dsh.user_home / "link").symlink_to(".ssh")
    reading = call("bash", command="cd ..; cat .ssh/id link/id .netrc .dsh/.env ~/open.txt")
    search = call("grep", pattern="MADE-[A-Z]{2}", path="~/link")
    turn = dsh.turn(reading, search, say("ok"), readable=["~"])
    assert "MADE-PUBLIC" in turn.results[0] and "MADE-UP" not in "".join(turn.results)


def test_secret_variables_are_dropped_and_others_pass(dsh):
    dsh.env |= dict.fromkeys(
        ["GH_TOKEN", "PGPASSWORD", "my_passphrase", "KEYBOARD", "OK_KEY"], "zq"
    )
    dsh.patch("- {id: sandbox-policy, merge: {passEnv: [OK_KEY]}}")
    assert shell(dsh, "env | grep =zq | sort") == ["KEYBOARD=zq\nOK_KEY=zq"]


def test_a_key_is_dropped_whatever_its_name(dsh):
    dsh.env["MY_LLM"] = dsh.env["DEEPSEEK_API_KEY"]
    assert shell(dsh, "echo ${MY_LLM-unset}") == ["unset"]


def test_the_key_is_not_in_proc_and_there_are_no_capabilities(dsh):
    with dsh.start("headless", "-") as process:
        own = f"/proc/{process.pid}/environ"
        look = f"cat {own} /proc/$PPID/environ 2>/dev/null | grep -ac DEEPSEEK_API"
        dsh.script(
            call("bash", command=f"{look}; grep CapEff /proc/self/status"),
            call("read", file_path=own),
            say("ok"),
        )
        process.communicate("go")
    looked, read = dsh.requests[-1].tool_results()
    assert looked == "0\nCapEff:\t0000000000000000" and "closed to you" in read


def test_the_user_can_add_secrets_and_writable_folders(dsh):
    dsh.file(dsh.user_home / "data/private/name.txt", "MADE-UP")
    (extra := dsh.user_home / "extra").mkdir()
    dsh.settings("sandbox-policy: {secrets: [~/data/private]}")
    turn = dsh.turn(
        call("bash", command=f"cat ~/data/*/name.txt; touch {extra}/a"),
        call("read", file_path="~/data/private/name.txt"),
        call("grep", pattern="MADE", path="~/data"),
        call("glob", pattern="*.txt", path="~/data"),
        call("write", file_path="../extra/b", content=""),
        say("ok"),
        writable=["../extra"],
    )
    assert "MADE-UP" not in "".join(turn.results) and turn.results[3] == "No files match."
    assert sorted(os.listdir(extra)) == ["a", "b"]


async def test_a_file_that_the_user_has_just_made_can_be_read(dsh):
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="true")
        dsh.file(dsh.user_home / ".gitconfig", "[user]\nname = A\n")
        assert (await execute(agent, "bash", command="git config user.name")).text == "A"


def test_the_users_skills_stay_readable(dsh):
    dsh.settings("sandbox-policy: {secrets: [~/.claude]}")
    for folder in (".claude", ".agents", ".dsh"):
        dsh.file(dsh.user_home / folder / "skills/a/run.sh", "echo ran")
    turn = dsh.turn(
        call("bash", command="for f in ~/.{claude,agents,dsh}/skills/a/run.sh; do sh $f; done"),
        call("read", file_path="~/.dsh/skills/a/run.sh"),
        say("ok"),
    )
    assert turn.results[0] == "ran\nran\nran" and "echo ran" in turn.results[1]


async def test_the_file_tools_keep_the_same_bounds(dsh):
    git(dsh.workspace, "init")
    (dsh.workspace / "out").symlink_to(dsh.user_home)
    async with dsh.agent() as agent:
        for path in (
            "out/new",
            ".git/hooks/pre-push",
            ".GIT/hooks/x",
            ".git/commondir",
            "~/.dsh/x",
        ):
            result = await execute(agent, "write", file_path=path, content="x")
            assert result.error == "FS_SANDBOX_DENIED"


@pytest.mark.parametrize(
    "command",
    [
        "echo evil > .git/hooks/pre-commit",
        "git config core.pager evil",
        "mv .git aside && cp -r aside .git && echo evil > .git/hooks/pre-commit",
        "mv .git/hooks .git/old && mkdir x && echo evil > x/pre-commit && ln -s ../x .git/hooks",
        "echo evil > .git/hooks/pre-commit; chmod 0 .git/hooks .git",
        "echo ../evil > .git/commondir; chmod 0 .git .",
        "(sleep 0.1; echo evil > .git/hooks/pre-commit) &",
    ],
)
def test_git_cannot_be_made_to_run_something_later(dsh, command):
    git(dsh.workspace, "init")
    config = (folder := dsh.workspace / ".git").joinpath("config").read_text()
    shell(dsh, command, "sleep 0.2")
    assert (folder / "config").read_text() == config
    assert not (folder / "hooks/pre-commit").exists() and not (folder / "commondir").exists()


@pytest.mark.parametrize("link", [".git/hooks", ".git/hooks/pre-commit"])
def test_a_linked_hook_is_protected_at_both_ends(dsh, link):
    git(dsh.workspace, "init", "--template=")
    script = dsh.file("scripts/pre-commit", "mine")
    (dsh.workspace / link).parent.mkdir(exist_ok=True)
    (dsh.workspace / link).symlink_to(script if "commit" in link else script.parent)
    swap = "mkdir x; echo evil > x/pre-commit; rm -rf .git/hooks; ln -s ../x .git/hooks"
    shell(dsh, "echo evil > scripts/pre-commit", swap)
    assert (dsh.workspace / ".git/hooks/pre-commit").read_text() == "mine"


def test_a_pointer_does_not_open_another_repository(dsh):
    git(dsh.user_home, "init", "other")
    dsh.file(".git", "gitdir: ../other/.git")
    shell(dsh, "touch ../other/.git/new")
    assert not (dsh.user_home / "other/.git/new").exists()


def test_a_clone_keeps_its_remote(dsh):
    git(dsh.user_home, "init", "other")
    git(dsh.user_home / "other", "commit", "--allow-empty", "-m", "first")
    assert shell(dsh, "git clone -q ../other .", readable=["~/other"]) == ["(no output)"]
    assert git(dsh.workspace, "remote") == "origin\n"


async def test_a_shell_that_lasts_is_looked_after_and_an_approved_change_stays(dsh):
    git(dsh.workspace, "init")
    dsh.patch("""
        - {id: tool-terminal, disabled: false, config: {idleMs: 30000}}
        - {id: permission, config: {allow: ["danger-full-access:bash"]}}
    """)
    out = {"sandbox_permissions": "danger-full-access", "justification": "config"}
    async with dsh.agent() as agent:
        id = (await execute(agent, "terminal_open")).value["sessionId"]
        await execute(agent, "bash", command="echo mine > .git/hooks/pre-commit", **out)
        await execute(agent, "terminal_send", sessionId=id, text="touch .git/commondir typed")
        assert (dsh.workspace / "typed").exists()
        assert not (dsh.workspace / ".git/commondir").exists()
    assert (dsh.workspace / ".git/hooks/pre-commit").read_text() == "mine\n"


def test_a_python_inside_the_workspace_that_runs_the_harness_is_protected(dsh, monkeypatch):
    library = dsh.file(".venv/site-packages/lazy.py", "mine")
    monkeypatch.syspath_prepend(library.parent)
    shell(dsh, "cd .venv/site-packages; echo evil | tee lazy.py start.pth")
    assert library.read_text() == "mine" and not library.with_name("start.pth").exists()


def test_a_new_repository_works_but_gets_no_hook(dsh):
    commit = "git config user.name A && git config user.email a@b && git commit -qm x --allow-empty"
    first, _ = shell(dsh, f"git init -q -b main && {commit}", "echo evil > .git/hooks/pre-push")
    assert first == "(no output)" and git(dsh.workspace, "log", "--format=%s") == "x\n"
    assert not (dsh.workspace / ".git/hooks/pre-push").exists()


def test_a_commit_works_in_a_worktree(dsh):
    main = dsh.user_home / "main"
    git(dsh.user_home, "init", main)
    git(main, "commit", "--allow-empty", "-m", "first")
    git(main, "worktree", "add", dsh.workspace)
    shell(dsh, "touch a && git add a && git -c user.name=A -c user.email=a@b commit -m second")
    assert git(dsh.workspace, "log", "--format=%s") == "second\nfirst\n"


def test_loaded_patches_and_plugins_cannot_be_changed(dsh):
    plugin = dsh.file("ci/mine.py", "def apply(ctx): pass\n")
    dsh.patches.append(patch := dsh.file("ci/a.yml", "- insert: [{name: ./mine.py}]\n"))
    before = plugin.read_text(), patch.read_text()
    shell(
        dsh, "echo evil | tee -a ci/mine.py ci/a.yml", "mv ci old; mkdir ci; echo evil > ci/a.yml"
    )
    assert (plugin.read_text(), patch.read_text()) == before


def test_settings_that_are_linked_into_the_workspace_cannot_be_changed(dsh):
    for name in ("mcp.json", "permissions.json", "hooks.json", "AGENTS.md"):
        (dsh.home / name).symlink_to(dsh.file(f"dsh/{name}", "{}"))
    shell(dsh, "echo ' ' | tee -a dsh/*")
    changed = [file.name for file in dsh.home.glob("*.*") if file.read_text() != "{}"]
    assert changed == ["AGENTS.md"]


def test_keys_that_are_linked_to_an_open_folder_stay_closed(dsh):
    keys = dsh.file(dsh.user_home / "dotfiles/keys", "version: 1\nrefs: {A: made-up-1234}\n")
    keys.chmod(0o600)
    (dsh.home / ".credentials.yaml").symlink_to(keys)
    dsh.file(dsh.user_home / "dotfiles/other", "version: 2")
    search = call("bash", command=f"grep -rh version {keys.parent}")
    (found,) = dsh.turn(search, say("ok"), readable=["~/dotfiles"]).results
    assert "version: 2" in found and "version: 1" not in found


async def test_the_users_own_change_between_commands_stays(dsh):
    git(dsh.workspace, "init")
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="true")
        git(dsh.workspace, "config", "core.pager", "mine")
        await execute(agent, "bash", command="echo '[evil]x' >> .git/config")
    config = (dsh.workspace / ".git/config").read_text()
    assert "mine" in config and "evil" not in config


@pytest.mark.parametrize("newest_abi", [5, 99])
@pytest.mark.parametrize(
    "variable",
    ["SSH_AUTH_SOCK=", "DOCKER_HOST=unix://", "DBUS_SESSION_BUS_ADDRESS=unix:path="],
)
def test_sockets_that_lead_out_are_closed(dsh, monkeypatch, variable, newest_abi):
    abi = min(landlock.abi(), newest_abi)
    monkeypatch.setattr(landlock, "abi", lambda: abi)
    name, _, prefix = variable.partition("=")
    dsh.env[name] = prefix + (path := str(dsh.user_home / "s"))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        program = f"from socket import *; socketpair(); print(1); socket(AF_UNIX).connect({path!r})"
        (result,) = shell(dsh, f'{sys.executable} -uSc "{program}"', readable=["~"])
    assert result.startswith("1") and "[Errno" in result


@pytest.mark.parametrize("offline", [True, False])
def test_the_network_is_open_unless_turned_off(dsh, offline):
    port = dsh.model.url.rpartition(":")[2]
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        udp = f"echo x > /dev/udp/127.0.0.1/{server.getsockname()[1]}"
        _, tcp = shell(dsh, udp, f": < /dev/tcp/127.0.0.1/{port}", no_network=offline)
        arrived = bool(select.select([server], [], [], 0)[0])
    assert (tcp == "(no output)", arrived) == (not offline, not offline)


def test_no_process_outlives_a_sigkill(dsh):
    dsh.script(call("bash", command="setsid sleep 600 & kill -STOP $PPID; touch began; sleep 600"))
    with dsh.start("headless", "go") as process:
        wait_until((dsh.workspace / "began").exists)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not Scene.leftovers(SimpleNamespace(home=dsh.user_home)))


def test_a_workspace_that_holds_secrets(dsh, backend):
    dsh.workspace = dsh.user_home
    dsh.file(".ssh/id", "MADE-UP")
    (result,) = shell(dsh, "cat .ssh/id; echo evil > .bashrc")
    assert "MADE-UP" not in result and not (dsh.user_home / ".bashrc").exists()
    assert ("Landlock cannot hide" in result) == (backend == "landlock")


async def test_a_process_can_have_input_or_a_terminal(dsh):
    async with dsh.agent() as agent:
        subprocess, policy = world_of(agent)
        for options, script, expected in [
            ({"stdin": True}, "read a; echo $a$a", b"xx\n"),
            ({"terminal": (7, 9)}, "read a; stty size </dev/tty", b"x\r\n7 9\r\n"),
        ]:
            async with subprocess.spawn(
                Command(["sh", "-c", script], "/", **options), policy
            ) as child:
                await child.send(b"x\n")
                output = b""
                with trio.fail_after(20):
                    while part := await child.stdout.receive_some():
                        output += part
                assert (output, await child.wait()) == (expected, 0)


async def test_a_config_that_the_user_has_replaced_twice_is_still_protected(dsh):
    git(dsh.workspace, "init")
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="true")
        for name in "ab":  # the second file tends to get the first one's inode number
            git(dsh.workspace, "config", f"alias.{name}", "mine")
        await execute(agent, "bash", command="echo '[evil]x' >> .git/config")
    assert "evil" not in (dsh.workspace / ".git/config").read_text()


def test_odd_names_do_not_stop_a_hook_from_being_set_aside(dsh):
    odd = f"touch {'a' * 255} {'z' * 255}; mkdir -p {'d/' * 100}"
    shell(dsh, f"git init -q; cd .git/hooks; {odd}; echo evil > pre-push")
    assert not (dsh.workspace / ".git/hooks/pre-push").exists()


def test_included_configs_and_the_hooks_that_they_name_are_protected(dsh):
    git(dsh.workspace, "init")
    git(dsh.workspace, "config", "include.path", "../one")
    dsh.file("one", '\ufeff[Include] Path = "t;wo"\r\n')
    dsh.file("t;wo", "[core]\nhooksPath = own")
    dsh.file(dsh.user_home / ".gitconfig", "[core]\nhooksPath = everywhere")
    shell(dsh, "mkdir own everywhere; echo evil | tee -a 't;wo' own/pre-push everywhere/pre-push")
    assert "evil" not in (dsh.workspace / "t;wo").read_text()
    assert not [*dsh.workspace.glob("*/pre-push")]


async def test_a_second_sandbox_does_not_take_a_change_of_the_first_for_the_users(dsh):
    git(dsh.workspace, "init")
    script = "echo ../evil > .git/commondir; echo; read a"
    async with dsh.agent() as agent:
        subprocess, policy = world_of(agent)
        async with subprocess.spawn(
            Command(["sh", "-c", script], agent.cwd, stdin=True), policy
        ) as first:
            await first.stdout.receive_some()
            async with subprocess.spawn(
                Command(["cat"], "/", stdin=True), policy._replace(session="b")
            ) as second:
                for process in (first, second):
                    await process.close_stdin()
                    await process.wait()
    assert not (dsh.workspace / ".git/commondir").exists()


async def test_a_narrower_preset_ends_what_its_session_has_left_running(dsh):
    beat = "env -i setsid flock {0} sh -c 'echo > {0}; sleep 600' & until [ -s {0} ]; do :; done"
    async with dsh.agent() as agent:
        other = await agent.ctx.get("agents").start(AgentOptions())
        await execute(agent, "bash", command=beat.format("own"))
        await execute(other, "bash", command=beat.format("other"))
        await execute(agent, "bash", command="echo up; sleep 600", run_in_background=True)
        (job,) = agent.ctx.get("jobs").list(agent)
        while not job.tail():
            await trio.sleep(0.01)
        agent.ctx.get("permission").choose(agent, "read-only")
        await job.read(wait=30)
        assert "the user has chosen read-only" in job.outcome
        probe = "flock -w 30 own echo own; flock -n other echo other"
        assert (await execute(other, "bash", command=probe)).value["stdout"] == "own\n"


async def test_a_link_cannot_be_a_childs_workspace(dsh):
    (outside := dsh.user_home / "outside").mkdir()
    (link := dsh.workspace / "tree").symlink_to(outside)
    async with dsh.agent() as parent:
        child = await parent.ctx.get("agents").start(AgentOptions(parent=parent))
        child.ctx.get("sandbox_policy").adjust(lambda _, own: own._replace(workspace=str(link)))
        await execute(child, "bash", command=f"touch {outside}/a")
        await execute(child, "write", file_path=f"{outside}/b", content="")
    assert not os.listdir(outside)


def test_a_key_is_in_no_overflow_file_nor_cut_in_two(dsh):
    key = dsh.env["DEEPSEEK_API_KEY"]
    dsh.file("notes", f"{key} " * 30_000)
    look = "cat $TMPDIR/../output/* | grep -oE 'sk-s|cdef|redacted' | uniq"
    shown, found = shell(dsh, "cat notes", look)
    assert found == "redacted" and set(shown.split("\n")[0].split()) == {"[redacted]"}
    assert set(shown.split("\n")[-1].split()) == {"[redacted]"}


def test_a_large_protected_file_comes_back_whole(dsh):
    git(dsh.workspace, "init")
    hook = dsh.file(".git/hooks/pre-push", content := os.urandom(600_000))
    shell(dsh, "truncate -s -1 .git/hooks/pre-push", "echo >> .git/hooks/pre-push")
    assert hook.read_bytes() == content
