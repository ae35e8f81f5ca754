"""A rewind never takes away the only copy, another run's work, or a branch's files."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import SessionError
from dsh_plugins.kit import tool
from dsh_plugins.sessions.checkpoints import restore
from dsh_plugins.sessions.store import folder_name
from dsh_plugins.testing import call, say
from support import SAMPLES, git, need, picture, wait_until


def shell(dsh, command, **options):
    time.sleep(0.02)  # past the tick of the file system's clock
    turn = dsh.turn(call("bash", command=command), say("done"), **options)
    assert "exit code" not in turn.results[-1], turn.results


def commit_all(folder):
    git(folder, "init", "-q", "--initial-branch=main")
    git(folder, "add", "--force", ".")
    git(folder, "commit", "-qm", "all")


@pytest.fixture
def small_limit(dsh):
    dsh.patch("- {id: checkpoints, merge: {maxFileBytes: 100}}")


@pytest.mark.parametrize(
    "command",
    [
        "mv out/table.csv .",
        "mv out results",
        "mv notes out/",
        "mkdir store; mv big store/renamed; echo x > big",
        "mv big swap; mv huge big; mv swap huge",
        "mv package moved",
    ],
)
def test_a_move_is_undone_as_a_move(dsh, session, small_limit, command):
    dsh.file(".gitignore", "out/\n")
    for name in ("out/table.csv", "notes", "package/node_modules/lib.js", "package/main.js"):
        dsh.file(name, name)
    dsh.file("big", "b" * 200)
    dsh.file("huge", "h" * 300)
    before, inode = picture(dsh.workspace), (dsh.workspace / "notes").stat().st_ino
    shell(dsh, command)
    after = picture(dsh.workspace)
    preview = session("rewind", "--dry-run").out
    assert "  move  " in preview and picture(dsh.workspace) == after
    done = session("rewind")
    assert done.code == 0 and picture(dsh.workspace) == before
    assert f"with {preview.split('would change ')[1].split('.')[0]} restored" in done.out
    assert (dsh.workspace / "notes").stat().st_ino == inode
    assert session("rewind", "--undo").code == 0 and picture(dsh.workspace) == after


@pytest.mark.parametrize(
    ("command", "survivor"),
    [
        ("tar czf all.tgz big; rm big", "all.tgz"),
        ("mv out/table.csv t; echo more >> t", "t"),
        ("gzip -c out/table.csv > z; rm -r out", "z"),
        ("mv node_modules/edited.js mine.js; echo more >> mine.js", "mine.js"),
    ],
)
def test_what_cannot_go_back_stays_in_its_new_form(
    dsh, session, small_limit, monkeypatch, command, survivor
):
    monkeypatch.setattr("dsh_plugins.sessions.checkpoints.ignored_files._MAX_BYTES", 0)
    dsh.file(".gitignore", "out/\n")
    for name, text in {
        "out/table.csv": "1",
        "big": "b" * 200,
        "node_modules/edited.js": "2",
    }.items():
        dsh.file(name, text)
    code = dsh.file("code", "old")
    shell(dsh, f"{command}; echo new > code")
    assert f"{survivor}: it " in session("rewind").out
    assert (dsh.workspace / survivor).exists() and code.read_text() == "old"


def test_forcing_touches_only_what_was_named(dsh, session):
    def meanwhile(request):
        time.sleep(0.03)
        dsh.file("mine", "edited")
        return say("done")

    one, two, mine = (dsh.file(name, "0") for name in ("one", "two", "mine"))
    dsh.turn(call("bash", command="echo 1 | tee one two"), meanwhile)
    one.write_text("user")
    two.write_text("user")
    listed = session("rewind", "--dry-run").out
    assert listed.count("(conflict") == 2 and "mine: changed outside" in listed
    assert "two" in session("rewind", "--force-path", "one").err
    assert "not among" in session("rewind", "--force", "--keep", "tow").err
    assert session("rewind", "--force", "--keep", "./two").code == 0
    assert [path.read_text() for path in (one, two, mine)] == ["0", "user", "edited"]


def test_an_edit_between_two_calls_to_the_same_file_is_marked_and_is_a_conflict(dsh, session):
    def meanwhile(request):
        wait_until(dsh.logs[-1].with_name("changes.ndjson").exists)
        dsh.file("shared", "agent\nuser\n")
        return call("bash", command="echo agent | tee -a shared > own")

    dsh.turn(call("bash", command="echo agent > shared"), meanwhile, say("done"))
    diff = session("show", "--diff").out
    assert "shared was also edited" in diff and "own was also" not in diff
    assert "shared" in session("rewind").err


async def test_runs_in_one_folder_leave_each_others_work(dsh):
    wait = "touch first; until test -e .git/go; do sleep 0.05; done"
    (dsh.workspace / ".git").mkdir()
    async with dsh.boot() as ctx, dsh.boot() as other_ctx, trio.open_nursery() as nursery:
        first, second = [await c.agents.start(AgentOptions()) for c in (ctx, other_ctx)]
        dsh.script(call("bash", command=wait))
        nursery.start_soon(first.run, "Wait")
        await trio.to_thread.run_sync(wait_until, (dsh.workspace / "first").exists)
        assert [change.path for change in await ctx.checkpoints.changes(first.id)] == ["first"]
        assert [c.path for c in await other_ctx.checkpoints.changes(first.id)] == ["first"]
        steps = (
            call("write", file_path="written", content="2"),
            call("bash", command="touch either"),
        )
        dsh.script(*steps, say("done"), say("done"))
        await second.run("Write")
        dsh.file(".git/go", "")
        await first.idle()
        assert (await ctx.checkpoints.rewind(first.session)).restored == ["first"]
        assert (await other_ctx.checkpoints.rewind(second.session)).restored == ["written"]


def test_files_never_go_back_onto_another_branch(dsh, session):
    file = dsh.file("file", "main")
    commit_all(dsh.workspace)
    shell(dsh, "git switch -qc same-commit; echo edit > file")
    assert session("rewind").code == 0 and file.read_text() == "main"
    shell(dsh, "echo edit > file; touch new", resume=True)
    git(dsh.workspace, "switch", "-qc", "elsewhere")
    git(dsh.workspace, "commit", "-qam", "edit")
    refused = session("rewind", "--force")
    assert "git checkout same-commit" in refused.err and file.read_text() == "edit\n"
    assert "Keep elsewhere" in refused.err
    git(dsh.workspace, "checkout", "-q", "same-commit")
    assert session("rewind").code == 0 and not git(dsh.workspace, "status", "--short")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("then", ["finish", "revert", "resume"])
async def test_a_rewind_that_is_killed_at_any_step_can_be_taken_up(
    dsh, small_limit, monkeypatch, then
):
    for name in ("edit", "locked/edit", "old/a", "swap"):
        dsh.file(name, name)
    dsh.file("big", "b" * 200)
    (dsh.workspace / "locked").chmod(0o555)
    before, put = picture(dsh.workspace), restore.Restorer._put
    command = (
        "chmod +w locked; echo 1 | tee edit locked/edit; chmod -w locked; mv old new; mv big new;"
        " rm swap; mkdir swap; touch swap/f"
    )
    dsh.script(call("bash", command=command), say("done"))
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions())
        await agent.run("Work")
        after = picture(dsh.workspace)
        for steps in range(6):
            left = iter(range(steps))

            def dying(*arguments, left=left):
                if next(left, None) is None:
                    arguments[0].set_modes = lambda modes: None  # a kill runs no `finally`
                    raise Killed
                put(*arguments)

            with monkeypatch.context() as patch, pytest.raises(Killed):
                patch.setattr(restore.Restorer, "_put", dying)
                await ctx.checkpoints.rewind(agent.session)
            await agent.close()
            if then == "resume":
                agent = await ctx.agents.start(AgentOptions(resume=True))
            else:
                session = ctx.sessions.open(agent.id)
                if then == "finish":
                    await ctx.checkpoints.rewind(session)
                    assert picture(dsh.workspace) == before
                await ctx.checkpoints.undo(session)
                session.close()
                agent = await ctx.agents.start(AgentOptions(resume=True))
            assert picture(dsh.workspace) == after


def test_a_read_only_folder_does_not_stop_a_rewind(dsh):
    dsh.file("locked/file", "old")
    before = picture(dsh.workspace)
    shell(dsh, "echo new | tee locked/file locked/made; chmod 555 locked")
    without_privilege = (
        [need("setpriv"), "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    )
    command = [*without_privilege, sys.executable, "-m", "dsh_core", "session", "rewind"]
    subprocess.run(command, cwd=dsh.workspace, env=dsh.env, check=True, capture_output=True)
    assert picture(dsh.workspace) == before


@pytest.mark.parametrize("hours", [-3, 3])
def test_a_clock_that_differs_from_the_file_systems_does_no_harm(dsh, session, monkeypatch, hours):
    file, real = dsh.file("file", "old"), time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + hours * 3600 * 10**9)
    shell(dsh, "echo new | tee file made")
    assert session("rewind").code == 0
    assert file.read_text() == "old" and not (dsh.workspace / "made").exists()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("links_work", [True, False])
def test_tracked_files_are_not_copied_and_outlast_the_repository(
    dsh, session, monkeypatch, packed, links_work
):
    monkeypatch.setattr("dsh_plugins.sessions.checkpoints.baseline._GIT_SLACK", 0)
    dsh.file(".gitignore", "build/\n")
    dsh.file(".gitattributes", "*.bat text eol=crlf\n")
    for name in ("untouched", "edited", "deleted", "private", "assumed", "node_modules/patched"):
        dsh.file(name, f"content of {name}\n")
    dsh.file("run.bat", "converted\r\n")
    (dsh.workspace / "private").chmod(0o600)
    commit_all(dsh.workspace)
    git(dsh.workspace, "update-index", "--assume-unchanged", "assumed")
    dsh.file("assumed", "CONTENT of assumed\n")
    if packed:
        git(dsh.workspace, "gc", "-q")
    if not links_work:
        monkeypatch.setattr(os, "link", lambda *_: os.rmdir(__file__))
    before = picture(dsh.workspace)
    command = (
        "rm -rf .git deleted private run.bat; echo 1 | tee edited assumed node_modules/patched"
    )
    shell(dsh, command, permission="danger-full-access")
    stored = [path.read_bytes() for path in dsh.home.glob("checkpoints/*/*")]
    assert not any(b"content of untouched" in content for content in stored)
    assert session("rewind").code == 0 and picture(dsh.workspace) == before


@pytest.mark.parametrize("workspace", ["", "part"])
def test_every_kind_of_tracked_path_goes_back(dsh, session, monkeypatch, workspace):
    monkeypatch.setattr("dsh_plugins.sessions.checkpoints.baseline._GIT_SLACK", 0)
    top, dsh.workspace = dsh.workspace, dsh.workspace / workspace
    names = ["linked/a", "swapped", "private/a", "module/a", "build/kept", "odd\n[name]*", "gone"]
    for name in [*names, *(f"many/{number}" for number in range(150))]:
        dsh.file(name, f"content of {name}")
    dsh.file(top / ".gitignore", "build/\n")
    dsh.file("run", "x").chmod(0o755)
    (dsh.workspace / "private").chmod(0o700)
    (dsh.workspace / "link").symlink_to("run")
    commit_all(dsh.workspace / "module")
    commit_all(top)
    (dsh.workspace / "gone").unlink()
    before = picture(dsh.workspace)
    command = (
        "rm -r linked swapped private link run odd*; ln -s many linked; mkdir swapped;"
        " echo x | tee -a swapped/new module/a module/new build/kept many/* many/new gone"
    )
    shell(dsh, command, permission="danger-full-access")
    assert session("rewind").code == 0 and picture(dsh.workspace) == before


def test_no_program_that_a_repository_names_or_holds_is_run(dsh, monkeypatch):
    dsh.file(".gitattributes", "file filter=mine\n")
    dsh.file("file", "old")
    commit_all(dsh.workspace)
    for key in ("core.fsmonitor", "filter.mine.clean"):
        git(dsh.workspace, "config", key, f"touch {dsh.user_home}/ran; cat")
    dsh.file("bin/git", f"#!/bin/sh\ntouch {dsh.user_home}/ran").chmod(0o755)
    monkeypatch.setenv("PATH", f"{dsh.workspace}/bin:{os.environ['PATH']}")
    shell(dsh, "echo new > file")
    assert not (dsh.user_home / "ran").exists()


def test_a_session_of_the_first_release_still_rewinds(dsh, session):
    sample, name = SAMPLES / "checkpoints-0.1", folder_name(str(dsh.workspace))
    header, rest = (sample / "session/session.jsonl").read_text().split("\n", 1)
    info = json.loads(header) | {"cwd": str(dsh.workspace)}
    folder = shutil.copytree(sample / "session", dsh.home / "sessions" / name / info["id"])
    (folder / "session.jsonl").write_text(f"{json.dumps(info)}\n{rest}")
    shutil.copytree(sample / "copies", dsh.home / "checkpoints" / name)
    files = {"edited": "new\n", "made": "1\n", "crashed": "after\n", ".gitignore": "out/\n"}
    for path, text in (files | {"out/x": "x"}).items():
        dsh.file(path, text).chmod(0o755 if path == "made" else 0o644)
    after = picture(dsh.workspace)
    assert "-old\n+new" in session("show", "--diff").out
    assert session("rewind", "--turn", 1, "--force-path", "crashed").code == 0
    texts = {path: content for path, (_, content) in picture(dsh.workspace).items() if content}
    expected = {"edited": b"old\n", "folder/deleted": b"kept\n", "crashed": b"before\n"}
    assert texts == expected | {".gitignore": b"out/\n", "out/x": b"x"}
    assert session("rewind", "--undo").code == 0 and picture(dsh.workspace) == after


async def test_the_changes_of_a_subagent_and_of_a_job_are_listed(dsh):
    command = "until test -e go; do sleep 0.02; done; touch late; sleep 60"
    job = call("bash", command=command, run_in_background=True)

    def once_the_job_has_written(request):
        time.sleep(0.03)
        dsh.file("go", "")
        wait_until((dsh.workspace / "late").exists)
        return say("ok")

    dsh.script(call("bash", command="touch own"), job, once_the_job_has_written)
    dsh.script(call("bash", command="touch childs"), say("ok"))
    async with dsh.agent() as agent:
        await agent.run("Work")
        child = await agent.ctx.get("agents").start(AgentOptions(parent=agent))
        await child.run("Help")
        checkpoints = agent.ctx.get("checkpoints")
        assert [change.path for change in await checkpoints.changes(child.id)] == ["childs"]
        shared = {change.path: change.shared for change in await checkpoints.changes(agent.id)}
        assert shared == {"own": False, "childs": False, "late": True, "go": True}


async def test_changes_from_a_copy_are_applied_as_one_turn_or_not_at_all(dsh):
    for name in ("edit", "gone/file", "mine"):
        dsh.file(name, "old")
    origin, result = (shutil.copytree(dsh.workspace, dsh.user_home / name) for name in "or")
    shutil.rmtree(result / "gone")
    dsh.file(result / "edit", "new")
    dsh.file(result / "made/run.sh", "new").chmod(0o755)
    paths, before = ["edit", "gone/file", "made/run.sh"], picture(dsh.workspace)
    async with dsh.agent() as agent:
        checkpoints = agent.ctx.get("checkpoints")
        dsh.file("edit", "the user's")
        with pytest.raises(SessionError, match="changed meanwhile: edit"):
            await checkpoints.apply_changes(agent.session, origin, result, paths)
        dsh.file("edit", "old")
        assert picture(dsh.workspace) == before and not agent.session.turn
        applied = await checkpoints.apply_changes(
            agent.session, origin, result, paths, prompt="Fix"
        )
        assert applied == paths and picture(dsh.workspace) == picture(result)
        assert [change.path for change in await checkpoints.changes(agent.id, 1)] == paths
        dsh.script(say("on"))
        assert (await agent.run("Go on")).kind == "completed"
        assert (await checkpoints.rewind(agent.session, 1)).prompt == "Fix"
        assert picture(dsh.workspace) == before


def test_a_run_that_is_killed_as_it_applies_changes_can_be_rewound(dsh, session):
    dsh.file("kept", "")
    before = picture(dsh.workspace)
    dsh.script(call("bash", command="mkdir m; seq 3000 | split -l 1 -a 3 - m/"), say("ok"))
    with dsh.start("headless", "--best-of=1", "--verify=true", "Go") as process:
        while process.poll() is None and not (dsh.workspace / "m/aaa").exists():
            pass
    dsh.file("m/.dsh-rewind-draft", "")  # as most kills leave it
    assert session("rewind").code == 0 and picture(dsh.workspace) == before


async def test_changes_that_a_tool_applies_join_its_turn(dsh):
    dsh.file("edit", "old")
    origin, result = (shutil.copytree(dsh.workspace, dsh.user_home / name) for name in "or")
    dsh.file(result / "edit", "new")

    @tool
    async def adopt() -> str:
        """Apply the result."""
        return str(await checkpoints.apply_changes(agent.session, origin, result, ["edit"]))

    dsh.script(call("bash", command="touch made"), call("adopt"), say("done"))
    async with dsh.agent() as agent:
        checkpoints = agent.ctx.get("checkpoints")
        agent.ctx.tools.register(adopt)
        await agent.run("Work")
        assert (await checkpoints.rewind(agent.session)).restored == ["edit", "made"]


def test_a_scan_that_starts_early_takes_nothing_of_the_users_for_the_agents(
    dsh, session, monkeypatch
):
    def after_the_scan(request):
        wait_until(lambda: list(dsh.logs[-1].parent.glob("turn-*.tree")))
        dsh.file("file", "user\n")
        time.sleep(0.1)
        return call("bash", command="echo agent >> file")

    monkeypatch.setattr("dsh_plugins.sessions.checkpoints.service._LARGE_INDEX_BYTES", 0)
    file = dsh.file("file", "old\n")
    commit_all(dsh.workspace)
    dsh.turn(say("nothing to write"))
    assert {path.name for path in dsh.logs[-1].parent.iterdir()} == {
        "session.jsonl",
        "workspace-inode",
    }
    dsh.turn(after_the_scan, say("done"))
    assert session("rewind").code == 0 and file.read_text() == "user\n"
    assert not list(dsh.home.glob("checkpoints/*/git-*"))


async def test_a_subagent_that_works_across_turns_is_followed(dsh):
    wait = "touch early; until test -e go; do sleep 0.02; done; touch late"
    dsh.script(say("ok"), call("bash", command=wait), say("ok"))
    async with dsh.agent() as agent, trio.open_nursery() as nursery:
        await agent.run("One")
        child = await agent.ctx.get("agents").start(AgentOptions(parent=agent))
        nursery.start_soon(child.run, "Help")
        await trio.to_thread.run_sync(wait_until, (dsh.workspace / "early").exists)
        checkpoints = agent.ctx.get("checkpoints")
        with pytest.raises(SessionError, match="still at work"):
            await checkpoints.rewind(agent.session)
        await agent.run("Two")
        dsh.script(say("ok"))
        dsh.file("go", "")
        await child.idle()
        assert (await checkpoints.rewind(agent.session)).restored == ["go", "late"]
        assert (await checkpoints.rewind(agent.session)).restored == ["early"]


@pytest.mark.slow
def test_a_killed_turn_that_deleted_the_repository_can_be_rewound(dsh, session):
    file = dsh.file("file", "old")
    commit_all(dsh.workspace)
    dsh.script(call("bash", command="rm -rf .git file; sleep 1; touch $HOME/on; sleep 3"))
    with dsh.start("headless", "--permission=danger-full-access", "Work") as run:
        wait_until((dsh.user_home / "on").exists)
        run.kill()
    assert "-old" in session("show", "--diff").out
    assert session("rewind").code == 0 and file.read_text() == "old"


def test_the_diff_marks_a_file_that_the_command_did_not_name(dsh, session):
    shell(dsh, "echo 1 > named.txt; name=other; echo 2 > $name.txt")
    marks = [line for line in session("show", "--diff").out.splitlines() if "by you" in line]
    assert marks == ["other.txt was written by a command, or by you while it ran"]
