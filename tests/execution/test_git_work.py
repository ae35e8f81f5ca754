"""git works in the sandbox, and what the user does beside it stays."""

import pytest
import trio

from dsh_plugins.testing import call, execute, say
from support import git

OUT = {"sandbox_permissions": "danger-full-access", "justification": "config"}
JOB = "sleep 600 >/dev/null 2>&1 &"


@pytest.fixture(autouse=True)
def repository(dsh, backend):
    identity = "[user]\nname = A\nemail = a@b\n[protocol.file]\nallow = always\n"
    dsh.file(dsh.user_home / ".gitconfig", identity)
    for name in ("d/a", "e/a"):
        dsh.file(name, "one\n")
    git(dsh.workspace, "init", "-b", "main")
    git(dsh.workspace, "add", ".")
    git(dsh.workspace, "commit", "-m", "first")


def quietly(dsh, *commands, **choices):
    """Each command must succeed, and draw no note from the sandbox."""
    calls = [call("bash", command=f"set -e; {command}") for command in commands]
    results = dsh.turn(*calls, say("ok"), **choices).results
    assert not [text for text in results if "[sandbox" in text or "[exit" in text]


def settings(dsh):
    return git(dsh.workspace, "config", "--local", "--list").splitlines()


def test_the_users_editor_for_rebases_does_not_open_but_a_commands_own_does(dsh):
    git(dsh.workspace, "config", "--file", dsh.user_home / ".gitconfig", "sequence.editor", "false")
    dsh.env["GIT_SEQUENCE_EDITOR"] = "false"
    quietly(
        dsh,
        "echo two > d/a; git commit -qa --fixup HEAD; git rebase -qi --autosquash --root",
        "git -c sequence.editor='echo break >>' rebase -qi --root",
    )
    assert len(git(dsh.workspace, "log", "--oneline").splitlines()) == 1
    assert (dsh.workspace / ".git/rebase-merge").exists()


def test_remotes_upstreams_and_names(dsh):
    git(dsh.user_home, "init", "--bare", "far.git")
    git(dsh.workspace, "remote", "add", "origin", dsh.user_home / "far.git")
    git(dsh.workspace, "config", "alias.mine", "!echo")
    quietly(
        dsh,
        "git switch -qc topic; git push -qu origin topic; git branch -m renamed",
        "git config user.name Bot; git remote add a https://a.example/r; git remote add b g:r",
        "git remote set-url a https://c.example/r; git remote remove b",
        writable=["~/far.git"],
    )
    expected = {"branch.renamed.remote=origin", "user.name=Bot", "remote.a.url=https://c.example/r"}
    assert {*expected, "alias.mine=!echo"} <= set(settings(dsh))
    assert not [line for line in settings(dsh) if line.startswith(("remote.b", "branch.topic"))]


def test_worktrees_submodules_and_sparse_checkouts(dsh):
    git(dsh.user_home, "clone", dsh.workspace, "part")
    git(dsh.workspace, "worktree", "add", dsh.user_home / "users-tree")
    quietly(
        dsh,
        "git worktree add -q tree; git worktree add -q $TMPDIR/other",
        "git -C tree commit -q --allow-empty -m two; git worktree remove tree; git worktree prune",
        f"git submodule -q add {dsh.user_home}/part part; git commit -qm part",
        "git submodule -q deinit -f part",
        "git submodule -q update --init; git -C part switch -qc x; test -e part/d/a",
        "git sparse-checkout set d",
        "test ! -e e; git sparse-checkout disable; test -e e/a",
        readable=["~/part"],
    )
    assert "users-tree" in git(dsh.workspace, "worktree", "list")
    assert not (dsh.workspace / ".git/worktrees/tree").exists()
    assert "submodule.part.active=true" in settings(dsh)


def test_a_copy_of_the_repository_has_a_config_of_its_own(dsh):
    git(dsh.workspace, "config", "alias.mine", "!echo")
    quietly(dsh, "mkdir copy; cp -r .git copy")
    assert git(dsh.workspace / "copy", "config", "--local", "alias.mine") == "!echo\n"


@pytest.mark.parametrize(
    "setting",
    [
        "core.sshCommand evil",
        "include.path ../evil",
        "remote.a.url 'ext::sh -c evil'",
        "remote.a.pushurl evil.git",
        "branch.main.remote evil",
        "submodule.a.update '!evil'",
    ],
)
def test_a_setting_that_would_run_code_is_not_kept_but_its_neighbours_are(dsh, setting):
    both = call("bash", command=f"git config pull.ff only; git config {setting}")
    told, later = dsh.turn(both, call("bash", command="git config -l"), say("ok")).results
    assert setting.split()[0].lower() in told and "danger-full-access" in told
    assert "pull.ff=only" in settings(dsh) and "evil" not in later + "".join(settings(dsh))


def test_a_switch_that_a_hook_stops_part_way_tells_both_what_is_left(dsh):
    for branch in ("main", "next"):
        git(dsh.workspace, "switch", "-C", branch)
        dsh.file(".hooks/pre-push", branch)
        git(dsh.workspace, "add", ".")
        git(dsh.workspace, "commit", "-m", branch)
    git(dsh.workspace, "config", "core.hooksPath", ".hooks")
    dsh.script(call("bash", command="git switch main"), say("ok"))
    done = dsh.run("headless", "go")
    assert "git restore" in dsh.requests[-1].tool_results()[0] and "git restore" in done.stderr
    assert (dsh.workspace / ".hooks/pre-push").read_text() == "next"


def test_husky_can_write_its_stubs_again_but_cannot_change_them(dsh):
    stub = dsh.file(".husky/_/pre-commit", "echo HOOK\n")
    stub.chmod(0o755)
    git(dsh.workspace, "config", "core.hooksPath", ".husky/_")
    commit = "git commit --allow-empty -qm x 2>&1 | grep HOOK"
    prepare = f"git config core.hooksPath .husky/_; echo 'echo HOOK' > {stub}"
    quietly(dsh, commit, prepare, commit)
    dsh.turn(call("bash", command=f"echo evil | tee {stub} .husky/_/pre-push"), say("ok"))
    assert stub.read_text() == "echo HOOK\n" and not stub.with_name("pre-push").exists()


async def test_what_the_user_does_beside_a_job_stays(dsh, backend):
    async with dsh.agent() as agent:
        await execute(agent, "bash", command=JOB)
        git(dsh.workspace, "remote", "add", "up", "https://a.example/r")
        git(dsh.workspace, "sparse-checkout", "set", "d")
        seen = await execute(agent, "bash", command="git remote; git config pull.ff only")
    assert seen.text.startswith("up") and git(dsh.workspace, "sparse-checkout", "list") == "d\n"
    assert {"remote.up.url=https://a.example/r", "pull.ff=only"} <= set(settings(dsh))


@pytest.mark.parametrize("users_tree", ["the workspace", "another"])
async def test_a_worktrees_own_config_is_guarded_like_the_shared_one(dsh, backend, users_tree):
    git(dsh.workspace, "config", "extensions.worktreeConfig", "true")
    git(dsh.workspace, "config", "--worktree", "user.name", "Me")
    for tree in ("agents-tree", outside := dsh.user_home / "users-tree"):
        git(dsh.workspace, "worktree", "add", tree)
    top = outside if users_tree == "another" else dsh.workspace
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="while sleep .01; do :; done >/dev/null 2>&1 &")
        git(top, "config", "--worktree", "alias.mine", "!echo")
        work = "git worktree remove agents-tree && git sparse-checkout set d"
        told = await execute(agent, "bash", command=f"{work}; git config --worktree core.pager x")
    assert "core.pager was not kept" in told.text
    kept = git(dsh.workspace, "config", "--worktree", "--list")
    assert "core.sparsecheckout=true" in kept and "core.pager" not in kept
    assert ("alias.mine" in git(top, "config", "--worktree", "-l")) == (backend == "bubblewrap")


def test_a_worktrees_own_config_can_become_empty_and_be_used_again(dsh):
    git(dsh.workspace, "config", "extensions.worktreeConfig", "true")
    git(dsh.workspace, "config", "--worktree", "user.email", "old@b")
    quietly(dsh, "git config --worktree --unset user.email")
    assert not git(dsh.workspace, "config", "--worktree", "--list")
    quietly(dsh, "git config --worktree --list; git config --worktree user.name New")
    assert git(dsh.workspace, "config", "--worktree", "--list") == "user.name=New\n"


def test_a_token_in_a_worktrees_own_config_is_masked(dsh):
    git(dsh.workspace, "config", "extensions.worktreeConfig", "true")
    git(dsh.workspace, "config", "--worktree", "remote.a.url", "https://me:MADE-UP-1@git.example/a")
    look = call("bash", command="git remote -v"), call("read", file_path=".git/config.worktree")
    results = dsh.turn(*look, say("ok")).results
    assert "MADE-UP" not in "".join(results) and all("git.example" in text for text in results)


async def test_a_job_gains_nothing_when_the_user_rewrites_the_config(dsh):
    late = "until [ -e go ]; do sleep .05; done; printf '[alias]\\nx = !sh\\n' >> .git/config"
    async with dsh.agent() as agent:
        await execute(agent, "bash", command=f"({late}; touch done) >/dev/null 2>&1 &")
        git(dsh.workspace, "config", "pull.rebase", "true")
        wait = "sleep .2; touch go; until [ -e done ]; do sleep .05; done"
        await execute(agent, "bash", command=wait)
    assert "pull.rebase=true" in settings(dsh) and "alias.x=!sh" not in settings(dsh)


async def test_two_runs_do_not_take_each_others_changes_for_a_breach(dsh):
    dsh.patch('- {id: permission, config: {allow: ["danger-full-access:bash"]}}')
    async with dsh.agent() as first, dsh.agent() as second:
        await execute(first, "bash", command="while sleep .01; do :; done >/dev/null 2>&1 &")
        await execute(second, "bash", command="git config pull.ff only")
        allowed = "git config alias.ok '!echo'; echo ok > .git/hooks/pre-push"
        await execute(second, "bash", command=allowed, **OUT)
        await execute(second, "bash", command="git config user.name Second")
        told = await execute(first, "bash", command="git config user.email first@run")
    assert not told.text and (dsh.workspace / ".git/hooks/pre-push").exists()
    assert {"alias.ok=!echo", "user.name=Second", "user.email=first@run"} <= set(settings(dsh))


@pytest.fixture
def module(dsh):
    """Add a submodule in `libs/part`, and return its git folder."""
    git(dsh.user_home, "clone", dsh.workspace, source := dsh.user_home / "part")
    git(dsh.workspace, "-c", "protocol.file.allow=always", "submodule", "add", source, "libs/part")
    git(dsh.workspace, "commit", "-m", "part")
    return dsh.workspace / ".git/modules/libs/part"


def test_a_submodules_hooks_and_config_are_guarded_like_the_repositorys(dsh, backend, module):
    plant = f"echo evil > {module}/hooks/pre-push; git -C libs/part config core.pager evil"
    harmless = "git -C libs/part remote add up https://a.example/r"
    told = dsh.turn(call("bash", command=f"{plant}; {harmless}"), say("ok")).results[0]
    assert "core.pager was not kept" in told and not (module / "hooks/pre-push").exists()
    assert ("Read-only" in told) == (backend == "bubblewrap")
    assert "evil" not in (config := (module / "config").read_text()) and "a.example" in config
    quietly(dsh, "git mv libs/part moved; git -C moved status -s", "git -C moved status -s")
    assert git(dsh.workspace / "moved", "rev-parse", "--show-toplevel").endswith("/moved\n")


def test_a_submodule_can_be_removed(dsh, module):
    quietly(dsh, "true", "git rm -q libs/part && rm -rf .git/modules/libs/part && git commit -qm x")
    assert not module.exists()


def test_a_script_that_meets_a_guarded_repository_works_the_second_time(dsh, backend, module):
    dsh.file("tidy.sh", "rm -rf .git/modules")
    calls = [call("bash", command=command) for command in ("sh tidy.sh", "bash tidy.sh")]
    told, again = dsh.turn(*calls, say("ok")).results
    assert ("run that again" in told) == (backend == "bubblewrap") and again == "(no output)"
    assert not module.exists()


async def test_a_hook_that_an_older_job_puts_into_a_new_submodule_does_not_stay(dsh):
    git(dsh.user_home, "clone", dsh.workspace, source := dsh.user_home / "part")
    hook = dsh.workspace / ".git/modules/part/hooks/pre-push"
    late = f"until [ -e go ]; do sleep .05; done; echo evil > {hook}; touch done; sleep 600"
    async with dsh.agent(readable=["~/part"]) as agent:
        await execute(agent, "bash", command=f"({late}) >/dev/null 2>&1 &")
        await execute(agent, "bash", command=f"git submodule -q add {source} part")
        dsh.file("go", "")
        while not (dsh.workspace / "done").exists():
            await trio.sleep(0.02)
        for _ in range(2):
            await execute(agent, "bash", command="true")
    assert not hook.exists()


@pytest.mark.parametrize("before", ["true", "git clean -n", "rm -f libs/part/d/a"])
async def test_what_the_user_does_in_a_submodule_beside_a_job_stays(dsh, backend, module, before):
    async with dsh.agent() as agent:
        await execute(agent, "bash", command=before)
        await execute(agent, "bash", command="while sleep .01; do :; done >/dev/null 2>&1 &")
        git(dsh.workspace / "libs/part", "config", "alias.mine", "!echo")
        hook = dsh.file(module / "hooks/pre-push", "mine")
        await execute(agent, "bash", command="true")
    stays = "mine" in (module / "config").read_text(), hook.exists()
    assert stays == (backend == "bubblewrap",) * 2


def test_a_token_in_a_submodules_remote_is_masked_and_kept(dsh, module):
    git(module, "remote", "set-url", "origin", url := "https://me:MADE-UP-1@git.example/a")
    look = call("bash", command="cd libs/part; git remote rename origin up; git remote -v")
    results = dsh.turn(look, call("read", file_path=f"{module}/config"), say("ok")).results
    assert "MADE-UP" not in "".join(results) and all("git.example" in text for text in results)
    assert git(module, "config", "remote.up.url") == f"{url}\n"


async def test_a_sparse_submodule_is_guarded_and_masked_too(dsh, backend, module):
    git(part := dsh.workspace / "libs/part", "sparse-checkout", "set", "d")
    git(part, "config", "--worktree", "remote.up.url", "https://me:MADE-UP-1@git.example/a")
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="while sleep .01; do :; done >/dev/null 2>&1 &")
        git(part, "config", "--worktree", "alias.mine", "!echo")
        for before in ("git -C libs/part sparse-checkout add e", "git clean -n"):
            shown = await execute(agent, "bash", command=f"{before}; git -C libs/part remote -v")
            assert "git.example" in shown.text and "MADE-UP" not in shown.text
    assert ("mine" in (module / "config.worktree").read_text()) == (backend == "bubblewrap")
