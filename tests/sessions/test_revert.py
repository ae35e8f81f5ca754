"""Reverting one file, and taking back what editing tools do to files that git ignores."""

import os
import time

import pytest

from dsh_hookspecs.errors import SessionError
from dsh_plugins.testing import call, say
from support import git, picture


async def work(dsh, agent, *calls):
    time.sleep(0.02)  # past the tick of the file system's clock
    dsh.script(*calls, say("done"))
    assert (await agent.run("Work")).kind == "completed"
    time.sleep(0.02)


def edit(path, old, new):
    return call("read", file_path=path), call(
        "edit", file_path=path, old_string=old, new_string=new
    )


async def test_one_file_goes_back_whole_and_a_rewind_takes_that_back(dsh):
    dsh.patch("- {id: checkpoints, merge: {maxFileBytes: 100}}")
    image, other = dsh.file("image.png", b"\0\1"), dsh.file("other", "0")
    dsh.file("old/run.sh", "x").chmod(0o755)
    dsh.file("big", "b" * 200)
    before = picture(dsh.workspace)
    async with dsh.agent() as agent:
        checkpoints, session = agent.ctx.get("checkpoints"), agent.session
        first = "echo 1 | tee -a image.png other; rm -r old; mkdir new; mv big new/big"
        await work(dsh, agent, call("bash", command=first))
        await work(dsh, agent, call("bash", command="echo 2 >> image.png"))
        with pytest.raises(SessionError, match="edited since"):
            await checkpoints.revert(session, "image.png", 1)
        assert await checkpoints.revert(session, "image.png", 2) == ["image.png"]
        assert image.read_bytes() == b"\0\x011\n"
        await checkpoints.revert(session, "image.png")
        assert image.read_bytes() == b"\0\1" and other.read_text() == "01\n"
        await checkpoints.rewind(session)
        assert image.read_bytes() == b"\0\x011\n"
        assert await checkpoints.revert(session, "new/big") == ["big", "new/big"]
        for path in ("old/run.sh", "other", "image.png"):
            await checkpoints.revert(session, path)
        assert picture(dsh.workspace) == before and not await checkpoints.changes(agent.id)


async def test_a_revert_refuses_the_users_edits_and_what_has_no_copy(dsh):
    dsh.patch("- {id: checkpoints, merge: {maxFileBytes: 100}}")
    dsh.file("big", "b" * 200)
    async with dsh.agent() as agent:
        await work(dsh, agent, call("bash", command="echo 1 | tee -a mine big"))
        dsh.file("mine", "user")
        before = picture(dsh.workspace)
        codes = {"mine": "APPLY_CONFLICT", "big": "CANNOT_REVERT", "../x": "CANNOT_REVERT"}
        for path, code in codes.items():
            with pytest.raises(SessionError) as refused:
                await agent.ctx.get("checkpoints").revert(agent.session, path)
            assert refused.value.code == code
        assert picture(dsh.workspace) == before and agent.session.turn == 1


@pytest.mark.parametrize("has_repository", [False, True])
async def test_an_editing_tools_change_to_an_ignored_file_goes_back(dsh, has_repository):
    dsh.file(".gitignore", ".env\n*.local\nnode_modules/\n")
    dsh.file(".env", "PORT=1\nSTRIPE_SECRET=sk_live_0123456789abcdef\n")
    dsh.file("untouched.local", "never copied")
    names = [".env", "node_modules/lib/a.js", "settings.local"]
    for name in names[1:]:
        dsh.file(name, "PORT=1\n")
    if has_repository:
        git(dsh.workspace, "init", "-q")
        git(dsh.workspace, "add", ".")
    before = picture(dsh.workspace)
    async with dsh.agent() as agent:
        checkpoints = agent.ctx.get("checkpoints")
        edits = [step for name in names for step in edit(name, "PORT=1", "PORT=2")]
        made = ["new.local", "node_modules/lib/b.js"]
        writes = [call("write", file_path=name, content="new") for name in made]
        await work(dsh, agent, *edits, *writes)
        diffs = {change.path: change.diff for change in await checkpoints.changes(agent.id)}
        assert diffs.keys() == {*names, *made} and not diffs[".env"]
        assert "-PORT=1\n+PORT=2" in diffs["settings.local"]
        await work(dsh, agent, call("bash", command="echo more >> settings.local"))
        await checkpoints.revert(agent.session, ".env")
        assert picture(dsh.workspace)[".env"] == before[".env"]
        assert not (await checkpoints.rewind(agent.session, 1)).left
        assert picture(dsh.workspace) == before
    assert not any(b"never copied" in p.read_bytes() for p in dsh.home.glob("checkpoints/*/*"))


def test_small_ignored_files_that_a_command_destroys_can_come_back(dsh, session):
    dsh.file(".gitignore", "*.local\n*.o\nnotes/\n")
    for name in ("overwritten.local", "notes/deep/plan", "untouched.local"):
        dsh.file(name, f"content of {name}")
    os.utime(built := dsh.file("main.o", b"\0"), (1, 1))
    before = picture(dsh.workspace)
    time.sleep(0.02)
    dsh.turn(call("bash", command="rm -r notes *.o; echo x > overwritten.local"), say("done"))
    assert "overwritten.local: ignored by git (force it" in session("rewind", "--dry-run").out
    assert session("rewind", "--force-path", "overwritten.local").code == 0
    assert picture(dsh.workspace) == before and built.stat().st_mtime == 1
    assert not any(b"of untouched" in p.read_bytes() for p in dsh.home.glob("checkpoints/*/*"))
