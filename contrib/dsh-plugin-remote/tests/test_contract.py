"""What any `fs` and `subprocess` must do, on this machine and through a real sshd."""

import contextlib
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio

from dsh_hookspecs.execution import Command
from dsh_plugins.kit import ToolError, processes


@pytest.fixture(params=["local", "ssh"])
def folder(request, dsh):
    return dsh.workspace if request.param == "local" else request.getfixturevalue("far")


@pytest.fixture
async def world(dsh, folder):
    async with dsh.agent() as agent:
        fs, subprocess = agent.ctx.get("fs"), agent.ctx.get("subprocess")
        policy = agent.ctx.get("sandbox_policy").for_agent(agent)

        def spawn(script, **options):
            return subprocess.spawn(Command(["bash", "-c", script], agent.cwd, **options), policy)

        assert policy.workspace == agent.cwd == str(folder)
        yield SimpleNamespace(fs=fs, subprocess=subprocess, policy=policy, spawn=spawn)


@contextlib.contextmanager
def refused(code):
    with pytest.raises(ToolError) as caught:
        yield
    assert caught.value.code == code


async def read_all(output, until=None):
    data = b""
    while not (until and until in data) and (part := await output.receive_some()):
        data += part
    return data


async def test_files(world, folder):
    fs, policy, data = world.fs, world.policy, bytes(range(256)) * 5000
    path = await fs.resolve("new/../deep/é\udcff.bin", str(folder))
    assert path == f"{folder}/deep/é\udcff.bin" and await fs.stat(path, policy) is None
    info = await fs.write(path, data, policy, None)
    assert info == await fs.stat(path, policy) and Path(path).read_bytes() == data
    async with fs.open(path, policy) as file:
        assert (file.info, await file.read(3)) == (info, data[:3])
        assert (await file.read(1 << 21), await file.read(1)) == (data[3:], b"")
    Path(path).chmod(0o755)
    (link := folder / "link").symlink_to(path)
    await fs.write(str(link), b"", policy, info.version)
    assert link.is_symlink() and (link.stat().st_mode & 0o777, link.read_bytes()) == (0o755, b"")
    for version in (info.version, None):
        with refused("FS_STALE_VERSION"):
            await fs.write(path, b"late", policy, version)
    for name, code in [("absent", "FS_NOT_FOUND"), ("deep", "FS_NOT_REGULAR_FILE")]:
        with refused(code):
            async with fs.open(f"{folder}/{name}", policy):
                pass
    async with fs.scratch_file("x") as scratch:
        await scratch.write(b"kept")
    async with fs.open(scratch.path, policy._replace(mode="read-only")) as file:
        assert await file.read(9) == b"kept"


async def test_the_policy_holds(dsh, world, folder):
    dsh.file(dsh.user_home / ".ssh/id", "MADE-UP")
    (folder / "out").symlink_to(dsh.user_home)
    for path in ("out/new", ".git/hooks/pre-commit"):
        with refused("FS_SANDBOX_DENIED"):
            await world.fs.write(f"{folder}/{path}", b"x", world.policy, None)
    with refused("FS_SANDBOX_DENIED"):
        await world.fs.stat(await world.fs.resolve("~/.ssh/id", "/"), world.policy)
    script = "cat ~/.ssh/id; touch out/new; env; mkdir -p .git/hooks; touch .git/hooks/pre-push"
    async with world.spawn(script) as process:
        output = await read_all(process.stdout)
        await process.wait()
    assert not any(secret in output for secret in (b"MADE-UP", b"FAR_TOKEN", b"DEEPSEEK_API"))
    assert b"TMPDIR=" in output and "pre-push is protected" in process.notices[0]
    assert not (dsh.user_home / "new").exists() and not (folder / ".git/hooks/pre-push").exists()


async def test_streams_and_exit_codes(world):
    async with world.spawn("cat; echo $A >&2; exit 3", stdin=True, env={"A": "b"}) as process:
        await process.send(b"\0\xff\n")
        await process.close_stdin()
        assert await process.wait() == 3
        assert [await read_all(process.stdout), await read_all(process.stderr)] == [
            b"\0\xff\n",
            b"b\n",
        ]
        with pytest.raises(BrokenPipeError):
            await process.send(b"more")
    for name in ("rg", "python"):
        command = Command([world.subprocess.program(name), "--version"], "/")
        async with world.subprocess.spawn(command, world.policy) as process:
            assert await process.wait() == 0
    async with world.subprocess.spawn(Command(["absent"], "/"), world.policy) as process:
        assert await process.wait() == 127 and b"absent" in await read_all(process.stderr)


async def test_merged_output_keeps_its_order(world):
    async with world.spawn("echo 1; echo 2 >&2; echo 3", merges_output=True) as process:
        assert await read_all(process.stdout) == b"1\n2\n3\n"
        assert await read_all(process.stderr) == b""


async def test_a_flood_arrives_whole_although_a_child_keeps_the_pipe(world):
    sizes = []

    async def count(data):
        sizes.append(len(data))

    async with world.spawn("sleep 600 & head -c 20000000 /dev/zero") as process:
        exit = await processes.follow(process, count, count, 100)
    assert (exit.code, sum(sizes)) == (0, 20_000_000)


async def test_signals_terminals_and_cancellation(world, folder):
    async with world.spawn("echo up; exec sleep 600") as process:
        await read_all(process.stdout, b"up")
        await process.signal(signal.SIGTERM)
        assert await process.wait() == -signal.SIGTERM
    async with world.spawn("stty size; exec sleep 600", terminal=(7, 9)) as process:
        assert await read_all(process.stdout, b"\n") == b"7 9\r\n"
        await process.signal_foreground(signal.SIGKILL)
        assert await process.wait() == -signal.SIGKILL
    with trio.CancelScope() as scope:
        script = "trap 'touch ended; exit' TERM; echo up; while :; do sleep 0.05; done"
        async with world.spawn(script) as process:
            await read_all(process.stdout, b"up")
            scope.cancel()
            await process.wait()
    assert scope.cancelled_caught and (folder / "ended").exists()
