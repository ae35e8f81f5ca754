"""Repositories inside the workspace that are no submodules."""

import os

import pytest
import trio.testing

from dsh_plugins.execution import local_subprocess, workspace_search
from dsh_plugins.testing import call, execute, say
from support import git

OUT = {"sandbox_permissions": "danger-full-access", "justification": "config"}


@pytest.fixture
def nested(dsh):
    git(dsh.workspace, "init", "--template=", "vendor/lib")
    git(folder := dsh.workspace / "vendor/lib", "config", "core.pager", "mine")
    dsh.file(folder / ".git/hooks/pre-commit", "mine")
    return folder


def shell(dsh, *commands):
    return dsh.turn(*[call("bash", command=c) for c in commands], say("ok")).results


def config_of(folder):
    return git(folder, "config", "--local", "--includes", "--list")


def hooks_of(folder):
    hooks = (folder / ".git/hooks").glob("*")
    return {path.name: path.read_text() for path in hooks if "." not in path.name}


def test_config_and_hooks_are_put_back(dsh, backend, nested):
    before = config_of(nested)
    results = shell(
        dsh,
        "cd vendor/lib; git config core.fsmonitor evil",
        "cd vendor/lib/.git/hooks; echo evil | tee pre-commit pre-push; chmod 100 .",
        "cd vendor/lib; mkdir x; echo evil > x/pre-push; mv .git/hooks y; ln -s ../x .git/hooks",
        "cd vendor/lib; rm -f .git/hooks; mv y .git/hooks",
        "cd vendor/lib; cp -r .git other; echo ../other > .git/commondir",
    )
    assert ["is protected" in result for result in results] == [True, True, True, False, True]
    assert (config_of(nested), hooks_of(nested)) == (before, {"pre-commit": "mine"})
    assert not (nested / ".git/commondir").exists()


def test_a_new_one_keeps_only_what_is_harmless(dsh):
    git(dsh.workspace, "init")
    shell(
        dsh,
        "git init -q a/b; cd a/b; git remote add origin 'u \"x'; git config core.fsmonitor evil;"
        " echo evil > .git/hooks/pre-push",
        "git init -q --separate-git-dir store c",
        "git init -q --bare .git/modules/m; git -C .git/modules/m config core.pager evil",
    )
    config = config_of(dsh.workspace / "a/b")
    assert 'remote.origin.url=u "x\n' in config and "evil" not in config
    assert not hooks_of(dsh.workspace / "a/b") and not (dsh.workspace / "c/.git").exists()
    assert "evil" not in (dsh.workspace / ".git/modules/m/config").read_text()


@pytest.mark.parametrize("name", ["libs", "libs/part"])
def test_a_submodule_that_is_planted_in_steps_is_found(dsh, name):
    git(dsh.workspace, "init")
    plant = f"git init -q --bare {name}; git -C {name} config core.pager evil"
    shell(dsh, "mkdir -p .git/modules/libs; sleep .1", "sleep .1", f"cd .git/modules; {plant}")
    assert "evil" not in (dsh.workspace / f".git/modules/{name}/config").read_text()


def test_ordinary_work_goes_on(dsh, nested):
    git(nested, "commit", "--allow-empty", "--no-verify", "-m", "first")
    dsh.settings("sandbox-policy: {readable: [~/outer]}")
    git(dsh.user_home, "init", "outer")
    git(dsh.user_home / "outer", "-c", "protocol.file.allow=always", "submodule", "add", nested)
    git(dsh.user_home / "outer", "commit", "-m", "first")
    results = shell(
        dsh,
        "git -c protocol.file.allow=always clone -q --recursive ../outer 2>/dev/null",
        "cd outer; git config user.name A; git worktree add -q ../tree; git checkout -qb x",
        "cp -r vendor copy; mv vendor moved",
        "rm -rf copy outer tree",
    )
    assert results == ["(no output)"] * 4 and os.listdir(dsh.workspace) == ["moved"]
    assert "mine" in config_of(moved := dsh.workspace / "moved/lib") and hooks_of(moved)


async def test_the_file_tools_keep_out(dsh, nested):
    git(nested, "config", "core.hooksPath", ".husky/_")
    refused = [".git/config", ".git/hooks/x", ".husky/pre-push", "new/.git", "new/.GIT/config"]
    async with dsh.agent() as agent:
        await execute(agent, "read", file_path=f"{nested}/.git/config")
        for name in (*refused, ".git/info/exclude", "hooks/config"):
            result = await execute(agent, "write", file_path=f"{nested}/{name}", content="x")
            assert result.error == ("FS_SANDBOX_DENIED" if name in refused else None), name


async def test_what_the_user_does_or_allows_stays(dsh, nested):
    dsh.patch('- {id: permission, config: {allow: ["danger-full-access:bash"]}}')
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="true")
        git(nested, "config", "alias.a", "by hand")
        await execute(agent, "bash", command="true")
        await execute(agent, "bash", command="git init -q b; git -C b config alias.b let", **OUT)
        await execute(agent, "bash", command="true")
        dsh.script(say("ok"))
        await agent.run("A turn ends.")
        await trio.testing.wait_all_tasks_blocked()
        git(dsh.workspace, "init", "c")
        git(dsh.workspace / "c", "config", "alias.c", "between turns")
        await execute(agent, "bash", command="true")
    assert "by hand" in config_of(nested) and "let" in config_of(dsh.workspace / "b")
    assert "between turns" in config_of(dsh.workspace / "c")


def test_a_costly_search_waits_for_the_end_of_the_turn(dsh, monkeypatch):
    monkeypatch.setattr(workspace_search, "_SEARCH_SHARE", 1e-12)
    searches, keep = [], (search := workspace_search.WorkspaceSearch)._keep
    monkeypatch.setattr(search, "_keep", lambda *found: searches.append(1) or keep(*found))
    shell(dsh, "git init -q a; git -C a config core.pager evil", *[f": {n}" for n in range(6)])
    assert len(searches) == 2 and "evil" not in config_of(dsh.workspace / "a")


def test_a_submodule_cannot_be_planted_in_the_repository_above(dsh):
    git(dsh.workspace, "init")
    dsh.workspace = dsh.file("part/a", "").parent
    shell(dsh, "git init -q --bare ../.git/modules/m; git -C ../.git/modules/m config alias.a evil")
    assert "evil" not in (dsh.workspace / "../.git/modules/m/config").read_text()


async def test_a_large_tree_is_searched_whole_but_for_the_inside_of_packages(tmp_path):
    clones = ["node_modules/a", "node_modules/@b/c", "src/399/deep"]
    for name in (*(f"src/{n}" for n in range(400)), *(f"{top}/.git" for top in clones)):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "node_modules/a/lib").mkdir()
    for name in ("src/398/Prod.ENV", "node_modules/a/.env"):
        (tmp_path / name).touch()
    await (search := workspace_search.WorkspaceSearch(str(tmp_path))).update()
    assert sorted(search.repositories) == sorted(f"{tmp_path}/{top}" for top in clones)
    assert f"{tmp_path}/node_modules/a/lib" not in search.folders
    (tmp_path / "src/7/.env").touch()
    search.expire()
    await search.update()
    files = {path for path in search.secret_files() if not path.endswith("/config")}
    assert files == {f"{tmp_path}/src/398/Prod.ENV", f"{tmp_path}/src/7/.env"}


async def test_a_large_repository_is_searched_once_and_before_the_first_command(dsh, monkeypatch):
    monkeypatch.setattr(workspace_search, "_SEARCH_SHARE", 1e-12)
    monkeypatch.setattr(local_subprocess, "_LARGE_INDEX_BYTES", 0)
    searches, keep = [], (search := workspace_search.WorkspaceSearch)._keep
    monkeypatch.setattr(search, "_keep", lambda *found: searches.append(1) or keep(*found))
    for number in range(400):
        dsh.file(f"src/{number}/a", "")
    git(dsh.workspace, "init")
    git(dsh.workspace, "add", "src/1")
    async with dsh.agent() as agent:
        dsh.script(say("ok"))
        await agent.run("A turn without a command.")
        while not searches:
            await trio.sleep(0.01)
    searches.clear()
    async with dsh.agent() as agent:
        dsh.script(call("bash", command="true"), say("ok"))
        await agent.run("go")
    assert len(searches) == 2  # the second looks for repositories that the command has made
