import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.backends import landlock, seatbelt
from dsh_plugins.execution.sandbox import Sandbox
from dsh_plugins.execution.scratch import Scratch
from dsh_plugins.testing import execute
from support import ROOT, git, need

NOBODY = 65534
# One test for each promise that rests on file modes, capabilities, user namespaces or limits.
# The others check logic that is the same for every user.
PROMISES = {
    "execution/test_sandbox.py": (
        "test_writes_stay_in_the_workspace_and_the_private_folders",
        "test_secrets_are_closed_to_every_tool",
        "test_the_key_is_not_in_proc_and_there_are_no_capabilities",
        "test_git_cannot_be_made_to_run_something_later",
        "test_the_network_is_open_unless_turned_off",
        "test_no_process_outlives_a_sigkill",
        "test_a_process_can_have_input_or_a_terminal",
    ),
    "execution/test_home.py": (
        "test_commands_read_nothing_else_of_the_real_home",
        "test_toolchains_in_the_home_run",
        "test_commands_and_file_tools_agree_on_tmp",
    ),
    "execution/test_secret_files.py": (
        "test_a_rule_or_a_flag_reveals_the_secrets",
        "test_a_job_sees_no_secret_after_the_user_has_saved_the_file",
        "test_a_job_does_not_get_a_secret_file_that_is_made_after_its_start",
    ),
    "execution/test_git_work.py": (
        "test_worktrees_submodules_and_sparse_checkouts",
        "test_what_the_user_does_beside_a_job_stays",
    ),
    "execution/test_beside_jobs.py": (
        "test_changes_beside_a_job_that_is_asleep_stay",
        "test_a_job_that_holds_a_file_open_is_stopped_when_that_gets_a_secret",
    ),
    "execution/test_nested_repositories.py": ("test_config_and_hooks_are_put_back",),
    "execution/test_refusals.py": (
        "test_a_refusal_is_named_even_with_exit_code_0",
        "test_a_runaway_command_is_stopped",
    ),
    "execution/test_ordinary_work.py": (
        "test_venv_and_pip",
        "test_uv_from_the_home_folder",
        "test_npm_and_pnpm",
        "test_cargo",
        "test_go",
    ),
    "governance/test_trust.py": ("test_what_is_in_use_cannot_be_changed",),
}


async def test_the_report_names_the_backend_and_its_gaps(dsh, backend):
    async with dsh.boot() as ctx:
        (report,) = await ctx.sandbox.report()
    assert (report.name, report.problem) == (backend, None) and report.gaps


async def test_resting_stops_only_idle_helpers(dsh, backend):
    async with dsh.agent() as agent:
        await execute(agent, "bash", command="true")
        await agent.ctx.get("subprocess").rest()
        pid = (await execute(agent, "bash", command="sleep 600 & echo $!")).text
        await agent.ctx.get("subprocess").rest()
        assert (await execute(agent, "bash", command=f"kill {pid} && echo alive")).text == "alive"


@pytest.mark.parametrize("preset", ["read-only", "workspace-write"])
async def test_without_a_sandbox_nothing_runs(dsh, monkeypatch, preset):
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    planted = dsh.file("bwrap", "#!/bin/sh\n: > $0.ran")
    planted.chmod(0o755)
    dsh.env["PATH"] = str(dsh.workspace)
    async with dsh.agent(permission=preset) as agent:
        result = await execute(agent, "bash", command=": > a")
        assert all(report.problem for report in await agent.ctx.get("sandbox").report())
    assert result.error == "SANDBOX_UNAVAILABLE" and "install bubblewrap" in result.text
    assert os.listdir(dsh.workspace) == ["bwrap"]


async def test_the_seatbelt_profile_puts_deeper_rules_last_and_names_in_parameters(tmp_path):
    git(tmp_path, "init", workspace := tmp_path / 'a")b')
    (workspace / ".env").write_text("API_KEY=made-up")
    with contextlib.closing(Scratch({"HOME": str(tmp_path), "TMPDIR": "/var/tmp"})) as scratch:
        view = await scratch.views.of(Policy("workspace-write", str(workspace), network=False))
        _, profile, *values = seatbelt.arguments(view)
    assert "(allow sysctl-read\n  (sysctl-name" in profile and "procargs" not in profile
    assert 'a")b' not in profile and "remote ip" not in profile
    assert profile.count("(") == profile.count(")")
    for name, path in (value[2:].split("=") for value in values):
        profile = profile.replace(f'(param "{name}")', path)
    rules = [
        f"(deny file-read-data file-write* (subpath {view.access.rule_for(str(tmp_path))}))",
        f"file-write* network-bind network-outbound (subpath {workspace}))",
        f"(deny file-read-data file-write* (subpath {workspace}/.env))",
        f"(deny file-write* (subpath {workspace}/.git/hooks))",
        f"(deny file-write-unlink (literal {workspace}/.git))",
        '(deny file-read-data (regex #"^/dev/ttys[0-9]+$"))',
    ]
    assert sorted(rules, key=profile.index) == rules


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already run as an ordinary user")
def test_the_promises_hold_for_an_ordinary_user():
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY, NOBODY)
        user = [need("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
        tests += [f"tests/{file}::{name}" for file, names in PROMISES.items() for name in names]
        tests += ["-k", "not something_later or chmod"]  # of its many cases, those about modes
        tools = [Path(need(name)) for name in ("uv", "node", "npm", "pnpm", "cargo", "go")]
        path = ":".join(["/usr/local/bin:/usr/bin:/bin", *(str(tool.parent) for tool in tools)])
        rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
        env = {"PATH": path, "HOME": home, "TMPDIR": home, "CI": "true", "RUSTUP_HOME": str(rustup)}
        shown = [sys.base_prefix, sys.prefix, ROOT, *(tool.parent.parent for tool in tools)]
        shown += [rustup] * rustup.exists()
        command = [*view_of(*shown), *user, sys.executable, *tests]
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def view_of(*folders):
    """Python and the checkout may lie in root's home. This shows them, and no more of it."""
    line, emptied = [need("bwrap"), "--dev-bind", "/", "/"], set()
    for folder in map(Path, folders):
        closed = next((p for p in reversed(folder.parents) if not p.stat().st_mode & 1), None)
        if closed:
            line += ["--tmpfs", closed] * (closed not in emptied)
            emptied.add(closed)
            line += ["--dir", folder.parent, "--ro-bind", folder, folder]
    return line


async def test_a_folder_that_is_swapped_for_a_link_as_a_sandbox_starts_opens_nothing(
    dsh, backend, monkeypatch
):
    main, outside = dsh.user_home / "main", dsh.file(dsh.user_home / "outside/tree/a", "").parent
    git(dsh.user_home, "init", main)
    git(main, "commit", "--allow-empty", "-m", "first")
    git(main, "worktree", "add", tree := main / "tree")
    dsh.workspace, records, start = main, main / ".git/worktrees", Sandbox.start

    async def start_after_a_swap(self, *arguments):
        records.rename(main / "aside")
        records.symlink_to(os.path.relpath(outside.parent, records.parent))
        return await start(self, *arguments)

    async with dsh.agent() as parent:
        await execute(parent, "bash", command="sleep 600 &")
        child = await parent.ctx.get("agents").start(AgentOptions(parent=parent, cwd=str(tree)))
        monkeypatch.setattr(Sandbox, "start", start_after_a_swap)
        await execute(child, "bash", command=f"touch {outside}/new")
    assert not (outside / "new").exists()


async def test_a_sandbox_starts_beside_a_busy_one_in_a_folder_with_an_odd_name(dsh, backend):
    git(dsh.user_home, "init", workspace := dsh.user_home / "a b\\040\té")
    dsh.workspace = workspace
    async with dsh.agent() as first:
        await execute(first, "bash", command="sleep 600 &")
        second = await first.ctx.get("agents").start(AgentOptions())
        assert (await execute(second, "bash", command="touch a && echo ran")).text == "ran"
