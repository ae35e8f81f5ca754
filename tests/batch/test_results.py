"""A batch hands back all that a task did, or keeps the task's copy."""

import json
import os
import random
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.batch.copies.changes import save_changes
from dsh_plugins.batch.copies.snapshots import take_snapshot
from dsh_plugins.batch.copies.workspace_copy import WorkspaceCopy
from support import git

RELEASED_LINE = (
    '{"id":"a","outcome":"completed","verified":true,"cost":0.00318,"steps":2,"time":0.737,'
    '"usage":{"inputTokens":4764,"outputTokens":20,"cachedTokens":0},"digest":"4fbc5ad5158efa5d"}'
)
"""A result that 0.1.0 wrote, without the fields that are never read back."""


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "--force", ".")
    git(folder, "commit", "-qm", "all")


def files_in(folder):
    def state(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode & 0o100, path.read_bytes()

    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(folder)): state(path) for path in paths}


def test_modes_binaries_large_and_ignored_files_and_commits_come_back(dsh, tasks, results):
    for name in ("run.sh", "dist/tracked.js", "node_modules/patched.js", "notes", "private"):
        dsh.file(name, "old\n")
    dsh.file("logo.png", b"\0old")
    dsh.file(".gitignore", "dist/\nnode_modules/\n")
    commit_all(dsh.workspace)
    dsh.file("dist/stale", "")
    script = (
        "git switch -qc side; echo side > notes;"
        " git -c user.name=a -c user.email=a@b commit -qam side;"
        " git switch -q -; chmod +x run.sh; chmod 600 private; rm logo.png dist/stale; mkdir empty;"
        " echo new | tee dist/tracked.js dist/report node_modules/patched.js node_modules/cache;"
        " head -c 9000000 /dev/zero | tr '\\0' x > large; touch notes"
    )
    assert dsh.run("batch", tasks(script)).returncode == 0
    (line,) = results()
    saved = (dsh.user_home / line["diff"]).parent
    git(dsh.workspace, "apply", saved / "changes.diff")
    status = git(dsh.workspace, "status", "--short").split()[1::2]
    assert status == ["dist/tracked.js", "logo.png", "node_modules/patched.js", "run.sh"]
    assert set(files_in(saved / "files")) == {"dist/report", "large", "private"}
    assert (saved / "files/large").stat().st_size == 9_000_000 and (saved / "files/empty").is_dir()
    assert (saved / "files/private").stat().st_mode & 0o777 == 0o600
    assert json.loads((saved / "deleted.json").read_text()) == ["dist/stale"]
    assert "notes" not in line["changedFiles"] and "large" in line["changedFiles"]
    git(dsh.workspace, "fetch", "-q", saved / "commits.bundle", "side:side")
    assert git(dsh.workspace, "show", "side:notes") == "side\n"


def test_a_result_that_would_hold_a_secret_fails_and_its_copy_is_kept(dsh, tasks, results):
    key = dsh.env["DEEPSEEK_API_KEY"]
    dsh.file("config", f"{key}\n")
    done = dsh.run("batch", tasks("echo new | tee -a a.txt config", verify="true"))
    (line,) = results()
    assert done.returncode == 1 and line["keptCopy"] in done.stderr
    assert (line["verified"], line["error"]["code"]) == (False, "RESULT_INCOMPLETE")
    assert Path(line["keptCopy"], "config").read_text() == f"{key}\nnew\n"
    saved = files_in((dsh.user_home / line["diff"]).parent)
    assert b"+new" in saved["changes.diff"][1] and key not in str(saved)


def test_settings_without_a_secret_come_back_and_secret_values_do_not(dsh, tasks, results):
    dsh.run("batch", tasks("echo PORT=80 > .env", "echo DB_PASSWORD=made-up-42 > .env"))
    plain, secret = results()
    assert "+PORT=80" in (dsh.user_home / plain["diff"]).read_text() and not plain["keptCopy"]
    assert secret["diff"] is None and Path(secret["keptCopy"], ".env").exists()


def test_a_result_that_cannot_be_written_fails_and_its_copy_is_kept(dsh, tasks, results):
    """A limit on file size fails a write half-way, as a full disk does."""
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))  # noqa: E731
    dsh.run("batch", tasks("seq 25000 | tee one > two"), preexec_fn=limit)
    (line,) = results()
    assert line["outcome"] == "error" and Path(line["keptCopy"], "two").exists()


def test_results_of_the_first_release_are_still_recalled(dsh):
    dsh.settings("agent-default-model: {model: deepseek-v4-pro, provider: deepseek}")
    file = dsh.file("../t.jsonl", '{"id": "a", "task": "Go", "verify": "grep new a.txt"}')
    dsh.file("../t.results.jsonl", RELEASED_LINE)
    done = dsh.run("batch", file)
    assert (done.returncode, dsh.requests) == (0, [])
    assert done.stdout.startswith("1 completed. Cost: $0.0032.")


def test_a_resumed_batch_notices_changed_files_and_plugins_but_not_times(dsh, tasks):
    source = dsh.file("a.txt", "old\n")
    dsh.file(".gitignore", "*.log\n")
    file = tasks("true")
    assert dsh.run("batch", file).returncode == 0
    os.utime(source, (1, 1))
    dsh.file("run.log", "noise")
    assert dsh.run("batch", file).returncode == 0
    source.write_text("new\n")
    done = dsh.run("batch", file)
    assert done.returncode == 2 and "its workspace has changed" in done.stderr
    source.write_text("old\n")
    plugin = dsh.file("../extra.py", "def apply(ctx): pass\n")
    dsh.file(dsh.home / "cordis.patch.yml", f"- insert: [{{id: extra, name: {plugin}}}]")
    assert "the plugins have changed" in dsh.run("batch", file).stderr
    assert len(dsh.requests) == 2


@pytest.mark.parametrize("seed", range(8))
async def test_the_diff_and_applying_both_turn_the_origin_into_the_copy(
    dsh, tmp_path_factory, seed
):
    choose = random.Random(seed)
    names = ["a", "b c", 'q"\\', "é\n", os.fsdecode(b"\xff"), "d/e", "d/f g", "d"]
    contents = [b"", b"one\n", b"one\ntwo", b"one\r\n", b"\0\1" * 99, b"caf\xe9\n", b"-- x\n"]

    def shuffle(folder):
        for name in choose.choices(names, k=8):
            path = folder / name
            if path.parent != folder and (path.parent.is_symlink() or path.parent.is_file()):
                path.parent.unlink()
            shutil.rmtree(path, ignore_errors=True)
            path.unlink(missing_ok=True)
            path.parent.mkdir(exist_ok=True)
            if (kind := choose.random()) < 0.2:
                path.symlink_to(choose.choice(["nowhere", "../out"]))
            elif kind < 0.8:
                path.write_bytes(choose.choice(contents))
                path.chmod(choose.choice([0o644, 0o755]))

    scratch = tmp_path_factory.mktemp("copies")
    shuffle(dsh.workspace)
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions())
        origin = await take_snapshot(ctx, dsh.workspace, scratch / "origin")
        copy = await WorkspaceCopy.make(origin, scratch / "copy")
        assert await copy.differences() == []
        shuffle(copy.folder)
        shutil.copytree(dsh.workspace, scratch / "applied", symlinks=True)
        differences, lacking = await save_changes(ctx, copy, scratch / "saved")
        paths = [difference.path for difference in differences]
        await ctx.checkpoints.apply_changes(agent.session, origin.folder, copy.folder, paths)
    subprocess.run(["git", "apply", "../saved/changes.diff"], cwd=scratch / "applied", check=True)
    assert files_in(scratch / "applied") == files_in(copy.folder) == files_in(dsh.workspace)
    assert not lacking
