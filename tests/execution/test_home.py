"""The stand-in home, the closed real one, and /tmp."""

import os
import shutil
import tempfile
import time

import pytest
import trio

from dsh_hookspecs.approval import Answer
from dsh_plugins.execution.home import stand_in
from dsh_plugins.testing import call, execute, say
from support import git


def shell(dsh, *commands, **choices):
    return dsh.turn(*[call("bash", command=c) for c in commands], say("ok"), **choices).results


def program(dsh, name, text):
    (path := dsh.file(dsh.user_home / name, f"#!/bin/sh\n{text}\n")).chmod(0o755)
    return path


def test_the_home_lasts_for_one_project_and_is_not_the_users(dsh, backend):
    shell(dsh, "mkdir -p ~/.cache/tool; echo kept > ~/.cache/tool/a")
    shell(dsh, "mkdir -p ~/.cache/tool; echo planted > ~/.cache/tool/a", permission="read-only")
    assert shell(dsh, "cat ~/.cache/tool/a") == ["kept"]
    (other := dsh.user_home / "other").mkdir()
    dsh.workspace = other
    assert "No such file" in shell(dsh, "cat ~/.cache/tool/a")[0]
    assert not (dsh.user_home / ".cache/tool").exists()


def test_commands_read_nothing_else_of_the_real_home(dsh, backend):
    names = (".zshrc", ".config/any-tool/login", ".local/share/x", "taxes.txt", "app/.env")
    paths = [dsh.file(dsh.user_home / name, "TOKEN=MADE-UP") for name in names]
    program(dsh, "app/bin/run", "")
    (dsh.user_home / "app/lib").mkdir()
    program(dsh, ".local/bin/tool", "")
    (dsh.user_home / ".local/lib").mkdir()
    dsh.env["PATH"] += f":{dsh.user_home}/app/bin:{dsh.user_home}/.local/bin:{dsh.user_home}"
    dsh.env |= {"OLDPWD": f"{dsh.user_home}/app", "XDG_CONFIG_HOME": f"{dsh.user_home}/.config"}
    (result,) = shell(dsh, f"cat {' '.join(map(str, paths))}")
    assert "MADE-UP" not in result and f"--readable {paths[0]}" in result


async def test_the_file_tools_read_ordinary_files_but_no_hidden_ones(dsh, backend):
    dsh.file(dsh.user_home / "notes/a.txt", "MADE-PUBLIC")
    dsh.file(dsh.user_home / "notes/.env", "A=MADE-PUBLIC\nTOKEN=MADE-UP-1")
    dsh.file(dsh.user_home / ".zshrc", "MADE-UP")
    async with dsh.agent() as agent:
        calls = [("read", {"file_path": f"~/{n}"}) for n in ("notes/a.txt", "notes/.env", ".zshrc")]
        calls += [
            ("grep", {"pattern": "MADE", "path": p}) for p in ("~", "~/notes", "~/notes/.env")
        ]
        texts = [(await execute(agent, name, **arguments)).text for name, arguments in calls]
    assert ["MADE-PUBLIC" in text for text in texts] == [True, True, False, True, True, True]
    assert "MADE-UP" not in "".join(texts) and "--readable" in texts[2]


def test_toolchains_in_the_home_run(dsh, backend):
    home = dsh.user_home
    program(dsh, "sdk/lang/bin/lang", 'cat "$(dirname "$0")/../lib/version"')
    dsh.file(home / "sdk/lang/lib/version", "prefix\n")
    (home / "sdk/current").symlink_to("lang")
    program(dsh, ".local/share/pipx/venvs/t/bin/t", f"cat {home}/.local/share/pipx/venvs/t/lib/v")
    dsh.file(home / ".local/share/pipx/venvs/t/lib/v", "linked\n")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/t").symlink_to("../share/pipx/venvs/t/bin/t")
    dsh.file(home / ".nvm/nvm.sh", "echo manager")
    dsh.file(home / "jdk/release", "named\n")
    dsh.file(home / ".cache/ms-playwright/chromium-1/v", "download\n")
    dsh.env |= {"JAVA_HOME": f"{home}/jdk", "XDG_CACHE_HOME": f"{home}/.cache"}
    dsh.env["PATH"] += f":{home}/sdk/current/bin:{home}/.local/bin"
    browsers = "cd ${XDG_CACHE_HOME:-~/.cache}/ms-playwright; mkdir chromium-2; cat */v"
    (result,) = shell(dsh, f"lang; t; . ~/.nvm/nvm.sh; cat $JAVA_HOME/release; {browsers}")
    assert result.split() == ["prefix", "linked", "manager", "named", "download"]


def test_a_program_that_is_linked_from_outside_the_home_runs(dsh, backend):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.symlink(program(dsh, "tools/linked", "echo ran"), f"{folder}/linked")
        dsh.env["PATH"] += f":{folder}"
        assert shell(dsh, "linked") == ["ran"]


def test_a_link_in_the_workspace_opens_nothing(dsh, backend):
    secret = dsh.file(dsh.user_home / "private/a", "MADE-UP")
    (dsh.workspace / "bin").symlink_to(secret.parent)
    (dsh.workspace / "a").symlink_to(secret)
    dsh.env["PATH"] += f":{dsh.workspace}/bin:{dsh.workspace}"
    assert "MADE-UP" not in shell(dsh, "cat a bin/a", readable=["bin"])[0]


def test_a_link_planted_in_the_stand_in_is_not_written_through(dsh, backend):
    (target := dsh.user_home / "target").mkdir()
    shell(dsh, f"ln -s {target} ~/.cargo; ln -s {target}/a ~/.npmrc")
    for name in (".cargo/config.toml", ".npmrc"):
        dsh.file(dsh.user_home / name, "a = 1\n")
    assert shell(dsh, "head -1 ~/.npmrc") == ["a = 1"] and not os.listdir(target)


def test_settings_come_along_without_their_credentials(dsh, backend):
    home = dsh.user_home
    npm = "registry=https://npm.example/\r\n//npm.example/:_authToken=MADE-UP\r\ncache=/absent\r\n"
    dsh.file(home / ".npmrc", npm)
    dsh.file(
        home / ".config/pip/pip.conf", "[global]\nindex-url = https://me:MADE-UP@pip.example/\n"
    )
    dsh.file(home / ".m2/settings.xml", "<s><servers><a>MADE-UP</a></servers><url>u</url></s>")
    dsh.file(home / "work.inc", "[user]\nemail = at@work\n[github]\ntoken = MADE-UP\n")
    dsh.file(home / ".ignored", "*.log\n")
    dsh.file(
        home / ".gitconfig",
        '[includeIf "gitdir:~/workspace/"]\npath = work.inc\n[core]\nexcludesFile = ~/.ignored\n'
        '[url "https://x:MADE-UP@git.example/"]\ninsteadOf = g:\n'
        "[credential]\nhelper = !echo MADE-UP",
    )
    git(dsh.workspace, "init")
    files, settings = shell(
        dsh,
        "cd ~; cat .npmrc .config/pip/pip.conf .m2/settings.xml .gitconfig .config/git/*",
        "git config user.email; git check-ignore a.log",
    )
    assert "MADE-UP" not in files and "/absent" not in files and settings == "at@work\na.log"
    assert all(kept in files for kept in ("//npm.example/", "https://pip.example/", "<url>u</url>"))


def test_what_the_user_opens_is_found_by_its_tilde_until_it_is_closed(dsh, backend):
    dsh.file(dsh.user_home / ".npmrc", "_authToken=opened\n")
    dsh.file(dsh.user_home / "data/a", "data\n")
    line = "cat ~/.npmrc ~/data/a"
    assert shell(dsh, line, readable=["~/.npmrc", "~/data"]) == ["_authToken=opened\ndata"]
    (closed,) = shell(dsh, line)
    assert "opened" not in closed and f"--readable {dsh.user_home}/data/a" in closed


def test_a_workspace_below_its_repository_sees_the_rest_of_it(dsh, backend):
    dsh.file("shared.txt", "shared\n")
    git(dsh.workspace, "init")
    git(dsh.workspace, "add", ".")
    git(dsh.workspace, "commit", "-m", "first")
    dsh.workspace = dsh.file("part/a", "").parent
    assert shell(dsh, "cat ../shared.txt; git status -suno") == ["shared"]


@pytest.mark.parametrize("outcome", ["once", "always"])
async def test_the_model_can_ask_for_a_path(dsh, backend, outcome):
    data = dsh.file(dsh.user_home / "data/a", "inside").parent
    asked = []

    async def answer(request):
        asked.append(request.reason)
        return Answer(outcome)

    async with dsh.agent() as agent:
        agent.ctx.on("approval/request", answer)

        async def bash(command, kind=None, path="~/data"):
            asking = {"sandbox_permissions": kind, "sandbox_path": path, "justification": "why"}
            return (await execute(agent, "bash", command=command, **(asking if kind else {}))).text

        assert (await bash("cat ~/data/a; touch ~/data/b 2>/dev/null", "readable")).startswith(
            "ins"
        )
        assert ("inside" in await bash("cat ~/data/a")) == (outcome == "always")
        await bash("touch ~/data/c", "writable")
        assert "cannot be opened" in await bash("true", "readable", "$TMPDIR/x")
    assert asked == [f"it asks to read {data}: why", f"it asks to write in {data}: why"]
    assert sorted(os.listdir(data)) == ["a", "c"]


def test_a_writable_folder_may_hold_the_scratch_folder(dsh, backend):
    (result,) = shell(dsh, "seq 20000", writable=["~/tmp"])
    assert "[sandbox" not in result and "bytes cut" in result


async def test_commands_and_file_tools_agree_on_tmp(dsh, backend):
    name = f"/tmp/{os.urandom(6).hex()}"
    async with dsh.agent() as agent:
        wrote = await execute(agent, "write", file_path=f"{name}.a", content="by the tool")
        ran = await execute(agent, "bash", command=f"cp {name}.a {name}.b; touch {name}.c")
        read = await execute(agent, "read", file_path=f"{name}.b")
        found = await execute(agent, "grep", pattern="tool", path=f"{name}.b")
    if backend == "bubblewrap":
        assert not ran.text and "by the tool" in read.text and "by the" in found.text
    else:
        assert all("$TMPDIR" in result.text for result in (wrote, ran, read))
    assert not any(os.path.exists(f"{name}.{end}") for end in "abc")


def test_homes_that_are_too_large_or_have_no_project_are_cleared(dsh):
    def run_in(name, command):
        (folder := dsh.user_home / name).mkdir(exist_ok=True)
        dsh.workspace = folder
        return shell(dsh, command)[0]

    for name, size in (("small", "1K"), ("large", "2M"), ("gone", "1K")):
        run_in(name, f"head -c {size} /dev/urandom > ~/a; mkdir -p ~/d/e; chmod 500 ~/d")
    shutil.rmtree(dsh.user_home / "gone")
    state = dsh.home / "stand-in"
    assert not stand_in.is_time_to_tidy(str(state))
    os.utime(state / "tidied", (yesterday := time.time() - 90_000, yesterday))
    assert stand_in.is_time_to_tidy(str(state))
    project = str(dsh.user_home / "large")
    in_use = stand_in.StandInHome(stand_in.lasting_folder(str(state), project), project)
    in_use.open()
    stand_in.tidy(str(state), 1 << 20, lambda: None)
    assert os.path.exists(f"{in_use.path}/a") and len(os.listdir(state / "homes")) == 2
    in_use.close()
    assert [run_in(name, "ls ~/a >/dev/null 2>&1; echo $?") for name in ("small", "large")] == [
        *"02"
    ]


async def test_a_home_that_is_deleted_during_a_turn_is_filled_again(dsh, backend):
    dsh.file(dsh.user_home / ".gitconfig", "[user]\nname = A\n")
    await trio.sleep(0.05)  # a file that has only just changed is read anew in any case
    async with dsh.agent() as agent:
        for _ in range(2):
            assert (await execute(agent, "bash", command="git config user.name")).text == "A"
            shutil.rmtree(dsh.home / "stand-in")


def test_secret_files_in_what_is_opened_for_tools_and_skills_stay_closed(dsh, backend):
    names = ("library/.env", "bin/deploy.env", ".claude/skills/post/scripts/.env")
    paths = [dsh.file(dsh.user_home / name, "TOKEN=MADE-UP-1") for name in names]
    dsh.file(dsh.user_home / "library/shared.py", "print('imported')")
    script = program(dsh, ".claude/skills/post/scripts/run", "echo ran")
    program(dsh, "bin/tool", "echo tool")
    dsh.env["PYTHONPATH"] = f"{dsh.user_home}/library"
    dsh.env["PATH"] += f":{dsh.user_home}/bin"
    peek = f"cat {' '.join(map(str, paths))}"
    refused, work = shell(dsh, peek, f"python3 -m shared; tool; {script}")
    assert "MADE-UP" not in refused and work.split() == ["imported", "tool", "ran"]
    assert ("--reveal-secrets" if backend == "bubblewrap" else f"--readable {paths[0]}") in refused
    assert shell(dsh, peek, readable=[str(paths[2])])[0].count("MADE-UP") == 1
