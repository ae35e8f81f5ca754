"""No command has both a secret and the network, unless the user said so."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import trio

from dsh_core.secrets import MASK, OTHER_SECRET_FILES
from dsh_plugins.testing import call, execute, say
from support import git

ENV = "PORT=3000\r\nPAY_SECRET='MADE-UP-1234'\r\n"
REVEAL = {"sandbox_permissions": "secrets", "justification": "tests"}


def shell(dsh, *commands, **choices):
    return dsh.turn(*[call("bash", command=c) for c in commands], say("ok"), **choices).results


def online(dsh):
    return f"(: < /dev/tcp/127.0.0.1/{dsh.model.url.rpartition(':')[2]}) 2>/dev/null && echo online"


@pytest.mark.parametrize("name", [".env", "a/b/c/.env.production", "deploy/Prod.ENV", ".npmrc"])
def test_a_command_has_the_secret_or_the_network(dsh, backend, name):
    dsh.file(name, ENV)
    shown, copied = shell(dsh, f"cat {name}", f"cat {name} > copy; {online(dsh)}")
    assert shown.split() == ["PORT=3000", f"PAY_SECRET='{MASK}'", *shown.split()[2:]]
    has_secret = "MADE-UP" in (dsh.workspace / "copy").read_text()
    assert (has_secret, copied == "online") == (backend == "landlock", backend == "bubblewrap")
    assert (dsh.workspace / name).read_bytes() == ENV.encode()


def test_every_other_kind_of_secret_file_is_masked(dsh):
    for number, name in enumerate(OTHER_SECRET_FILES):
        if name.startswith("id_"):
            (key := dsh.workspace / f"{number}/{name}").parent.mkdir()
            subprocess.run(["ssh-keygen", "-qN", "", "-t", name[3:], "-f", key], check=True)
        else:
            dsh.file(f"{number}/{name}", '[db]\npassword = "MADE-UP-1234"\n')
    (shown,) = shell(dsh, "find . -type f ! -name '*.pub' | xargs cat")
    assert shown.count(MASK) >= len(OTHER_SECRET_FILES)
    assert "MADE-UP" not in shown and not re.search(r"[\w+/]{20}", shown.split("[sandbox")[0])


def test_moving_or_adding_a_secret_file_does_not_free_it(dsh, backend):
    git(dsh.workspace, "init")
    dsh.file("a/.env", ENV)
    moves = "git add -f a/.env; ln -s .env a/.env.example; mv a node_modules; mv */.env plain"
    *_, last = shell(dsh, moves, "git config a.b c", f"{online(dsh)} && cat */.env plain | base32")
    assert "online" not in last if backend == "landlock" else (dsh.workspace / "a/.env").exists()
    if backend == "bubblewrap":
        assert shell(dsh, "grep -c MADE-UP a/.env; true")[0].splitlines()[0] == "0"


@pytest.mark.parametrize("name", [".env", "api/prod.env"])
def test_the_model_is_told_once_when_git_takes_a_masked_file(dsh, name):
    git(dsh.workspace, "init")
    dsh.file(name, ENV)
    sample = f"cp {name} {name}.example; git add {name}.example"
    copied, staged, later = shell(dsh, sample, "git add -A", "touch a; git add a")
    assert f"git has taken {dsh.workspace / name} with masks" in staged
    assert "git has taken" not in copied + later


def test_files_can_be_moved_out_of_a_folder_with_a_secret_file(dsh, backend):
    dsh.file("api/.env", ENV)
    dsh.file("api/a.py", "")
    git(dsh.workspace, "init")
    assert shell(dsh, "git add api/a.py; git mv api/a.py .; ls") == ["a.py\napi"]


@pytest.mark.parametrize("command", ["echo A=1 >> .env", "sed -i s/3000/80/ .env", "rm .env"])
def test_a_command_that_cannot_change_a_secret_file_is_told_what_can(dsh, command):
    path = dsh.file(".env", ENV)
    assert "Use the file tools" in shell(dsh, command)[0] and path.read_bytes() == ENV.encode()


def test_committed_values_and_samples_are_no_secrets(dsh, backend):
    dsh.file(".env.test", "API_KEY=for-the-tests\n")
    dsh.file(".env.example", "SECRET_KEY=sample-value\n")
    git(dsh.workspace, "init")
    git(dsh.workspace, "add", ".")
    results = shell(dsh, "cp .env.example .env", f"cat .env .env.test; git diff; {online(dsh)}")
    assert results[1].split() == ["SECRET_KEY=sample-value", "API_KEY=for-the-tests", "online"]


def test_a_linked_secret_file_and_one_in_utf_16_are_masked(dsh):
    dsh.file("config/values", ENV)
    (dsh.workspace / ".env").symlink_to("config/values")
    dsh.file("win.env", ENV.encode("utf-16"))
    look = call("bash", command="cat .env config/values; iconv -f utf-16 -t utf-8 win.env")
    results = dsh.turn(look, call("read", file_path=".env"), say("ok")).results
    assert "".join(results).count(f"PAY_SECRET='{MASK}'") == 4


async def test_an_edit_keeps_the_secrets_and_cannot_lose_them(dsh, backend):
    path = dsh.file(".env", ENV)
    async with dsh.agent() as agent:
        texts = [(await execute(agent, "read", file_path=".env")).text]
        edit = {"file_path": ".env", "old_string": "3000", "new_string": "80\nOWN_KEY=by-the-model"}
        texts.append((await execute(agent, "edit", **edit)).text)
        texts.append((await execute(agent, "bash", command="cat .env")).text)
        texts.append((await execute(agent, "grep", pattern="SECRET", path=".env")).text)
        lost = await execute(agent, "write", file_path=".env", content="PORT=1\n")
    assert "MADE-UP" not in "".join(texts) and "OWN_KEY=by-the-model" in texts[2]
    assert lost.error == "FS_SANDBOX_DENIED" and "PAY_SECRET" in lost.text
    assert path.read_bytes() == ENV.replace("3000", "80\r\nOWN_KEY=by-the-model").encode()


async def test_a_job_sees_no_secret_after_the_user_has_saved_the_file(dsh):
    path = dsh.file(".env", ENV)
    async with dsh.agent() as agent:
        job = "(until [ -e go ]; do sleep .05; done; cat .env > seen; touch done) >/dev/null 2>&1 &"
        await execute(agent, "bash", command=job)
        os.replace(dsh.file(dsh.user_home / "draft", ENV + "A=2\n"), path)
        wait = "sleep .2; touch go; until [ -e done ]; do sleep .05; done; cat seen"
        seen = (await execute(agent, "bash", command=wait)).text
    assert "A=2" in seen and "MADE-UP" not in seen


async def test_a_job_does_not_get_a_secret_file_that_is_made_after_its_start(dsh, backend):
    async with dsh.agent() as agent:
        service = agent.ctx.get("subprocess")
        job = "(until [ -e go ]; do sleep .05; done; cat .env > new; mv new seen) >/dev/null 2>&1 &"
        await execute(agent, "bash", command=job)
        (sandbox,) = service._running
        dsh.file(".env", ENV)
        while (
            not sandbox.covers or sandbox.helper.report
        ) and sandbox.helper.alive:  # with no further call
            await trio.sleep(0.02)
        dsh.file("go", "")
        while sandbox.busy:
            await trio.sleep(0.02)
    seen = dsh.workspace / "seen"
    assert MASK in seen.read_text() if backend == "bubblewrap" else not seen.exists()


async def test_a_command_beside_a_job_can_finish_the_secret_file_that_it_writes(dsh, backend):
    setup = "echo A_KEY=MADE-UP-1234 > .env; sleep .6; echo PORT=1 >> .env"
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="sleep 600 >/dev/null 2>&1 &")
        told = (await execute(agent, "bash", command=setup)).text
    assert (dsh.workspace / ".env").read_text() == "A_KEY=MADE-UP-1234\nPORT=1\n"
    assert ("stopped the jobs" in told) == (backend == "landlock")


async def test_a_rule_or_a_flag_reveals_the_secrets(dsh, backend):
    dsh.file(".env", ENV)
    dsh.env["DATABASE_URL"] = "postgres://app:MADE-UP@db/shop"
    dsh.patch('- {id: permission, config: {allow: ["secrets:bash(sh look)"]}}')
    dsh.file("look", f"cat .env; echo $DATABASE_URL; {online(dsh)}")
    async with dsh.agent() as agent:
        plain = await execute(agent, "bash", command="sh look")
        assert f"postgres://app:{MASK}@db/shop" in plain.text and "MADE-UP" not in plain.text
        assert (await execute(agent, "bash", command="sh look", **REVEAL)).text.count("MADE-") == 2
        assert (await execute(agent, "bash", command="cat .env", **REVEAL)).error
    async with dsh.agent(reveal_secrets=True) as agent:
        text = (await execute(agent, "bash", command="bash look")).text
        assert text.count("MADE-UP") == 2 and text.endswith("online")
        assert "MADE-UP" in (await execute(agent, "read", file_path=".env")).text


def test_a_token_in_the_address_of_a_remote_is_masked_and_kept(dsh):
    git(dsh.workspace, "init")
    git(dsh.workspace, "remote", "add", "origin", url := "https://me:MADE-UP-1@git.example/a")
    rename = call("bash", command="git remote rename origin up; git remote -v; cat .git/config")
    results = dsh.turn(rename, call("read", file_path=".git/config"), say("ok")).results
    assert "MADE-UP" not in "".join(results) and all(MASK in result for result in results)
    assert git(dsh.workspace, "config", "remote.up.url") == f"{url}\n"


@pytest.mark.parametrize("format", ["html", "jsonl"])
async def test_an_export_holds_no_secret_that_was_revealed(dsh, format):
    dsh.file("api/.env", "PORT=3000\nPAY_SECRET=MADE<UP\\1234\n")
    dsh.env["DATABASE_URL"] = "postgres://app:MADE-UP-5678@db/shop"
    async with dsh.agent(reveal_secrets=True) as agent:
        dsh.script(call("bash", command="cat api/.env; echo $DATABASE_URL"), say("ok"))
        await agent.run("go")
        text = await agent.ctx.get("session_query").export(agent.id, format)
    assert "PORT=3000" in text and text.count(MASK) >= 2 and "MADE" not in text


@pytest.fixture
def projects(dsh):
    """Move the workspace to a folder outside the home, beside another project with secrets."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        for project in ("own", "other"):
            git(folder, "init", project)
        for path in (".env", "api/.env.local", "../.env"):
            dsh.file(folder / "other" / path, ENV)
        (folder / "other/.env.live").symlink_to(dsh.file(folder / "other/variables", ENV))
        dsh.file(folder / "other/web/.env", "PORT=4000")
        dsh.workspace = folder / "own"
        yield folder


def test_a_neighbouring_project_keeps_its_secrets_and_shows_the_rest(dsh, backend, projects):
    def save_and_read(request):
        time.sleep(0.02)  # a folder's time moves in ticks
        dsh.file(projects / "other/notes", "MADE-PUBLIC")
        return call("bash", command=f"cat ../other/notes ../other/web/.env; {online(dsh)}")

    peek = call(
        "bash", command="cat ../other/.env ../other/{api/.env.local,.env.live} ../.env; sleep 9 &"
    )
    read = call("read", file_path="../other/.env")
    refused, rest, masked = dsh.turn(peek, save_and_read, read, say("ok")).results
    way_out = "--reveal-secrets" if backend == "bubblewrap" else f"--readable {projects}/other/.env"
    assert "MADE-UP" not in refused and way_out in refused
    assert rest == "MADE-PUBLICPORT=4000online" and MASK in masked
    for choice in (
        {"readable": ["../other/.env"]},
        {"readable": ["../other"]},
        {"reveal_secrets": True},
    ):
        assert "MADE-UP" in shell(dsh, "cat ../other/.env", **choice)[0]


@pytest.mark.parametrize("preset", ["read-only", "workspace-write"])
def test_git_works_in_a_worktree_beside_its_main_checkout(dsh, backend, projects, preset):
    git(main := projects / "other", "commit", "--allow-empty", "-m", "first")
    git(main, "remote", "add", "origin", "https://me:MADE-UP-1@git.example/a")
    git(main, "worktree", "add", "../feature")
    dsh.workspace = projects / "feature"
    (shown,) = shell(dsh, "git remote -v; cat ../other/.env", permission=preset)
    assert "git.example" in shown and "MADE-UP" not in shown


@pytest.mark.parametrize(
    "line",
    [
        "headless --worktree -- go",
        "headless --best-of 1 --verify true go",
        "batch tasks.jsonl --out ../results",
    ],
)
def test_a_copy_cannot_read_the_secrets_of_its_original(dsh, backend, projects, line):
    dsh.file("tasks.jsonl", '{"id": "a", "task": "go"}')
    git(dsh.workspace, "add", ".")
    git(dsh.workspace, "commit", "-m", "first")
    own = dsh.file("services/api/.env", ENV)
    command = f"cat {own} {projects}/other/.env | rev; git log --format=%s"
    dsh.script(call("bash", command=command), say("ok"))
    assert dsh.run(*line.split()).returncode == 0
    (result,) = dsh.requests[-1].tool_results()
    hidden = MASK[::-1] if backend == "bubblewrap" else "Permission denied"
    assert result.count(hidden) == 2 and "first" in result


def test_a_temporary_folder_elsewhere_is_closed_like_tmp(dsh, backend, projects):
    dsh.env["TMPDIR"] = str(projects)  # it holds the workspace, as in some CI systems
    dsh.file("tasks.jsonl", '{"id": "a", "task": "go"}')
    dsh.file(".env", ENV)
    search = f"echo own > $TMPDIR/a; cat $TMPDIR/a; grep -rl 'MADE-U[P]' {projects} 2>&- | wc -l"
    dsh.script(call("bash", command=search), say("ok"))
    assert dsh.run("batch", "tasks.jsonl").returncode == 0
    own_copy = backend == "landlock"  # which leaves the commands offline
    assert dsh.requests[-1].tool_results()[0].split()[:2] == ["own", str(int(own_copy))]


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
def test_git_and_cp_work_on_a_neighbour_with_a_token(dsh, backend, projects):
    git(projects / "other", "remote", "add", "origin", "https://me:MADE-UP-1@git.example/a")
    work = "git -C ../other remote -v && cp -rL ../other vendor && cat vendor/.env"
    (shown,) = shell(dsh, work)
    assert "git.example" in shown and "PORT=3000" in shown and "MADE-UP" not in shown


def test_a_link_to_a_neighbours_file_counts_as_the_projects_own(dsh, backend, projects):
    (dsh.workspace / ".env").symlink_to("../other/.env")
    assert shell(dsh, "cat .env")[0].split()[:2] == ["PORT=3000", f"PAY_SECRET='{MASK}'"]


def test_the_sandbox_starts_beside_thousands_of_secret_files(dsh, backend, projects):
    for number in range(3000):
        dsh.file(projects / f"other/api/.env.{number}", ENV)
    (shown,) = shell(dsh, "cat ../other/.env; echo ran")
    assert "ran" in shown and "MADE-UP" not in shown


def test_a_temporary_folder_in_the_repository_stays_open(dsh, backend, projects):
    dsh.env["TMPDIR"] = str(dsh.file("tmp/keep", "").parent)
    dsh.file("sub/a", "")
    git(dsh.workspace, "add", ".")
    git(dsh.workspace, "commit", "-m", "first")
    dsh.workspace /= "sub"
    dsh.script(call("bash", command="git status -s -uno"), say("ok"))
    dsh.run("headless", "go")
    assert dsh.requests[-1].tool_results() == ["(no output)"]
