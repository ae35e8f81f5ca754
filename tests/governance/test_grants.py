"""A request for a folder that is writable already."""

import os

from dsh_plugins.testing import execute


async def test_asking_again_needs_no_question_and_opens_nothing_more(dsh):
    data, other = (dsh.file(f"../{name}/a", "").parent for name in ("data", "data-other"))
    (data / "link").symlink_to(other)
    async with dsh.agent(writable=[str(data)]) as agent:

        async def touch(file, folder):
            asking = {"sandbox_permissions": "writable", "justification": "why"}
            command = f"touch {file}"
            return await execute(agent, "bash", command=command, sandbox_path=str(folder), **asking)

        assert not (await touch(data / "b", data)).error
        await touch(other / "b", data)
        for folder in (other, data / "link", data / ".."):
            assert (await touch(other / "b", folder)).error == "TOOL_DENIED"
    assert (data / "b").exists() and os.listdir(other) == ["a"]
