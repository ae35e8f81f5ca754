"""Sessions whose folder was moved, and what a deletion leaves to forks."""

import shutil

import pytest

from dsh_hookspecs import events
from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import SessionError
from dsh_plugins.testing import call, say


@pytest.mark.parametrize("by_id", [True, False])
def test_a_session_goes_on_in_its_renamed_folder_and_can_still_be_rewound(dsh, session, by_id):
    dsh.file("file", "old")
    dsh.turn(call("bash", command="echo new > file"), say("done"))
    id, old = dsh.logs[-1].parent.name, dsh.workspace
    dsh.workspace = old.rename(dsh.user_home / "renamed")
    assert "it is gone" in session("rewind", id).err
    dsh.script(call("write", file_path="made", content="x"), say("done"), say("again"))
    done = dsh.run("headless", f"--session-id={id}" if by_id else "--continue", "Go on")
    assert done.returncode == 0 and str(dsh.workspace) in done.stderr
    assert (dsh.workspace / "made").exists() and "has moved" in dsh.requests[-1].body.decode()
    assert dsh.run("headless", "--continue", "More").stdout == "again\n"
    assert session("check").code == session("rewind", "--turn", 1).code == 0
    assert [path.read_text() for path in dsh.workspace.iterdir()] == ["old"]
    assert not old.exists() and len(dsh.logs) == 1


def test_a_new_folder_does_not_continue_the_session_of_a_deleted_one(dsh):
    dsh.turn(say("done"))
    shutil.rmtree(dsh.workspace)
    dsh.workspace = dsh.user_home / "other"
    dsh.workspace.mkdir()  # this often gets the same inode
    done = dsh.run("headless", "--continue", "Go on")
    assert done.returncode and f"--session-id {dsh.logs[-1].parent.name}" in done.stderr


async def test_an_app_that_was_started_elsewhere_does_not_adopt_the_session(dsh):
    async with dsh.boot() as ctx:
        stored = ctx.sessions.create(str(dsh.user_home / "gone"))
        stored.close()
        with pytest.raises(SessionError, match="in its new place"):
            await ctx.conversations.resume(stored.id)


async def test_what_a_fork_uses_outlasts_its_origin_and_goes_with_the_last_fork(dsh):
    dsh.script(call("subagent", description="Help", prompt="Child"), say("child"), say("done"))
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions())
        upload = dsh.file(agent.session.info.path.with_name("uploads") / "hash/data.bin", "data")
        agent.session.log(events.UploadsSaved(folders=[str(upload.parents[1])]))
        await agent.run("Delegate")
        child = agent.session.last(events.SubagentEnded).session_id
        await agent.close()
        query = ctx.session_query
        first = query.fork(agent.id)
        second = query.fork(first.id)
        for id in (agent.id, first.id):
            await query.delete(id)
            assert upload.exists() and ctx.sessions.find(child)
        assert [summary.info.id for summary in await query.list()] == [second.id]
        await query.delete(second.id)
    assert not list(dsh.home.glob("sessions/*/*"))
