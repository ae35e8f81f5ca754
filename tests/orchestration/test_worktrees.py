"""Sessions in worktrees of their own, through the real command."""

import json
import re
import signal
import subprocess

import pytest

from dsh_plugins.sdk import Dsh
from dsh_plugins.testing import call, open_terminal, say
from support import wait_until

pytestmark = pytest.mark.slow


def git(dsh, *arguments):
    done = subprocess.run(
        ["git", *arguments], cwd=dsh.workspace, env=dsh.env, check=True, capture_output=True
    )
    return done.stdout.decode().strip()


@pytest.fixture
def project(dsh):
    dsh.file(dsh.user_home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    dsh.file("notes.txt", "one\n")
    dsh.file(".gitignore", "out/\n")
    for arguments in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Begin"]):
        git(dsh, *arguments)
    return dsh


def work(dsh, command, *flags):
    dsh.script(call("bash", command=command), say("Done."))
    done = dsh.run("headless", "--worktree", *flags, "Change the notes.")
    assert done.returncode == 0, done.stderr
    return re.search(r"/worktree merge (\w+)", done.stderr)[1]


def test_work_stays_apart_until_it_is_merged_and_is_never_removed_unasked(project):
    dsh = project
    dsh.run("headless", "/permission deny bash(curl *)")
    first = work(dsh, "echo two > notes.txt; mkdir out; echo 1 > out/result")
    assert work(dsh, "curl --version", "--continue") == first
    assert "denied" in dsh.requests[-1].tool_results()[-1]
    second = work(dsh, "echo three > notes.txt; git commit -qam Three")
    assert (dsh.workspace / "notes.txt").read_text() == "one\n"

    dsh.file("mine.txt", "unsaved work")
    assert "Merged into main" in dsh.run("headless", f"/worktree merge {first}").stdout
    assert git(dsh, "log", "-1", "--format=%s") == "Change the notes."
    assert "same lines, in notes.txt" in dsh.run("headless", f"/worktree merge {second}").stderr
    assert (dsh.workspace / "notes.txt").read_text() == "two\n"
    assert git(dsh, "status", "--porcelain") == "?? mine.txt"

    assert "ignored: out/" in dsh.run("headless", f"/worktree discard {first}").stderr
    assert "Three" in dsh.run("headless", f"/worktree discard {second}").stderr
    assert dsh.run("headless", f"/worktree discard {second} --force").returncode == 0
    assert dsh.run("headless", "--worktree", "/help").returncode == 0
    assert git(dsh, "branch", "--format=%(refname:short)").split() == [f"dsh/{first}", "main"]


def test_ignored_rules_hooks_and_instructions_apply_in_a_worktree(project):
    dsh = project
    dsh.file(".git/info/exclude", ".claude/\n*.local.md\n")
    dsh.file("CLAUDE.local.md", "Prefer made-up tabs.")
    dsh.file(".claude/worktrees/other/file", "")
    dsh.file(".claude/hooks/guard.sh", "echo 'My guard says no.' >&2; exit 2")
    guard = {
        "matcher": "Write",
        "hooks": [{"type": "command", "command": "sh .claude/hooks/guard.sh"}],
    }
    settings = {"permissions": {"deny": ["Bash(touch *)"]}, "hooks": {"PreToolUse": [guard]}}
    dsh.file(".claude/settings.local.json", json.dumps(settings))
    assert dsh.run("trust", input="y\n").returncode == 0
    dsh.script(call("write", file_path="a", content=""), call("bash", command="touch a"))
    name = work(dsh, "ls .claude; echo two > notes.txt")
    guarded, denied, listed = dsh.requests[-1].tool_results()
    assert "My guard says no." in guarded and "bash(touch *) forbids" in denied
    assert "worktrees" not in listed and b"made-up tabs" in dsh.requests[0].body
    assert dsh.run("headless", f"/worktree merge {name}").returncode == 0
    assert git(dsh, "ls-files").split() == [".gitignore", "notes.txt"]
    assert dsh.run("headless", f"/worktree discard {name}").returncode == 0


def add_library(dsh):
    """Add the submodule `library`, which has the submodule `inner`."""
    for name in ("library", "inner"):
        dsh.file(f"../{name}/{name}.c", f"{name}\n")
        for line in ("init -q", "add .", "commit -qm Begin"):
            git(dsh, "-C", f"../{name}", *line.split())
    submodule = ("-c", "protocol.file.allow=always", "submodule", "-q")
    git(dsh, "-C", "../library", *submodule, "add", "../inner")
    git(dsh, "-C", "../library", "commit", "-qm", "Nest")
    git(dsh, *submodule, "add", "../library")
    git(dsh, *submodule, "update", "--init", "--recursive")


def test_a_new_worktree_gets_env_files_and_submodules_and_says_what_it_lacks(project):
    dsh = project
    dsh.patch("- {id: sandbox-policy, merge: {secrets: [~/workspace/config/key]}}")
    add_library(dsh)
    dsh.file(".gitignore", ".env\nnode_modules/\nconfig/\n")
    git(dsh, "commit", "-qam", "Add the library")
    dsh.file(".worktreeinclude", "\ufeff# Local\r\nconfig/\r\ndraft.txt\r\n")
    dsh.file(".env", "PORT=1\nAPI_TOKEN=sk_live_0123456789abcdef\n")
    for name in ("config/local", "config/key", "node_modules/a.js", "draft.txt"):
        dsh.file(name, f"{name}\n")

    command = "cat .env config/* library/*.c library/inner/*.c; ls; git status -s; git submodule"
    dsh.script(call("bash", command=command), say("Done."))
    done = dsh.run("headless", "--worktree", "Look.")
    seen = dsh.requests[-1].tool_results()[0]
    assert seen.startswith("PORT=1") and "sk_live" not in seen
    assert "config/local\nlibrary\ninner\nconfig\nlibrary\nnotes.txt\n " in seen
    for told in (done.stderr, dsh.requests[0].body.decode()):
        assert "Copied from the checkout: .env, config/local." in told
        assert "not committed: .worktreeinclude, draft.txt." in told
        assert "Not in the worktree: node_modules/." in told

    name, folder = dsh.run("headless", "/worktree").stdout.split()[:2]
    dsh.file(f"{folder}/.env", "PORT=2\n")
    assert dsh.run("headless", f"/worktree discard {name}").stderr.count("  ") == 1
    dsh.file(".env", "PORT=2\n")
    assert dsh.run("headless", f"/worktree discard {name}").returncode == 0
    assert dsh.run("headless", "--worktree", "/help").returncode == 0
    assert git(dsh, "branch") == "* main"


def test_commits_in_submodules_are_merged_and_outlast_the_worktree(project):
    dsh = project
    add_library(dsh)
    git(dsh, "commit", "-qm", "Add the library")
    name = work(dsh, "cd library; echo new > library.c; echo deep > inner/inner.c")
    assert "library has changes that" in dsh.run("headless", f"/worktree merge {name}").stderr
    work(dsh, "cd library; git -C inner commit -qam Deep; git commit -qam New", "--continue")
    assert "git submodule update" in dsh.run("headless", f"/worktree merge {name}").stderr
    assert dsh.run("headless", f"/worktree discard {name}").returncode == 0
    git(dsh, "submodule", "update", "--recursive", "--no-fetch")
    assert (dsh.workspace / "library/library.c").read_text() == "new\n"
    assert (dsh.workspace / "library/inner/inner.c").read_text() == "deep\n"


def test_what_git_status_does_not_show_in_a_submodule_is_not_discarded_unasked(project):
    dsh = project
    add_library(dsh)
    git(dsh, "commit", "-qm", "Add the library")
    git(dsh, "-C", "library", "submodule", "deinit", "inner")
    dsh.file(dsh.user_home / ".config/git/ignore", "*.out\n")
    command = "cd library; echo 1 > library.c; git stash -qm Idea; touch a.out inner/b; cd ..; >c"
    name = work(dsh, command)
    assert "Merged" in dsh.run("headless", f"/worktree merge {name}").stdout
    refusal = dsh.run("headless", f"/worktree discard {name}").stderr
    for lost in ("Idea (in library)", "ignored: library/a.out", "changed: library/inner/"):
        assert lost in refusal


def test_a_folder_without_a_commit_is_refused(dsh):
    done = dsh.run("headless", "--worktree", "Work.")
    assert (done.returncode, dsh.logs) == (2, [])
    assert "needs a git repository with a commit" in done.stderr


def test_an_editor_finds_its_session_again_under_the_projects_folder(project):
    place = {"cwd": str(project.workspace), "mcpServers": []}
    with project.start("acp", "--worktree") as server:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            return next(m for m in map(json.loads, server.stdout) if m.get("id") == 1)["result"]

        ask("initialize", protocolVersion=1)
        id = ask("session/new", **place)["sessionId"]
        project.script(call("bash", command="touch made"), say("Done."))
        ask("session/prompt", sessionId=id, prompt=[{"type": "text", "text": "Make it."}])
        assert [s["sessionId"] for s in ask("session/list", cwd=place["cwd"])["sessions"]] == [id]
        assert ask("session/load", sessionId=id, **place)
        later = call("schedule_create", prompt="Wake.", after_seconds=1)
        project.script(later, say("Planned."), say("Awake now."))
        ask("session/prompt", sessionId=id, prompt=[{"type": "text", "text": "Wake up later."}])
        assert any("Its prompt:" in line for line in server.stdout)
        assert any("Awake now." in line for line in server.stdout)
    assert not (project.workspace / "made").exists()


def test_a_merge_runs_hooks_only_when_told_to_and_never_brings_its_own(project):
    dsh, ran = project, project.user_home / "ran"
    dsh.file("lint.sh", "true\n")
    dsh.file(".githooks/pre-commit", "#!/bin/sh\nsh lint.sh\n").chmod(0o755)
    for line in ("add .", "commit -qm Hooks", "config core.hooksPath .githooks"):
        git(dsh, *line.split())
    skipped, allowed = (work(dsh, f"echo 'touch {ran}' > lint.sh") for _ in range(2))
    assert "--no-hooks" in dsh.run("headless", f"/worktree merge {skipped}").stderr
    assert "Merged" in dsh.run("headless", f"/worktree merge {skipped} --no-hooks").stdout
    assert not ran.exists()
    assert "Merged" in dsh.run("headless", f"/worktree merge {allowed} --hooks").stdout
    ran.unlink()

    hook = ".githooks/post-merge"
    blob = f"$(printf '#!/bin/sh\\ntouch {ran}' | git hash-object -w --stdin)"
    stage = f"git update-index --add --cacheinfo 100755,{blob},{hook}"
    name = work(dsh, f"{stage}; git commit -nqm Hook; git update-index --skip-worktree {hook}")
    assert f"changes {hook}" in dsh.run("headless", f"/worktree merge {name} --hooks").stderr
    assert not (ran.exists() or (dsh.workspace / hook).exists())


def test_work_that_a_merge_leaves_behind_is_not_taken_for_merged(project):
    dsh = project
    name = work(dsh, "git init -q lib; cd lib; touch a; git add a; git commit -qm Library")
    assert "lib/ is a git repository" in dsh.run("headless", f"/worktree merge {name}").stderr
    hide = "git update-index --assume-unchanged notes.txt; echo mine > notes.txt"
    work(dsh, f"git add lib; git commit -qm Link; {hide}; touch new .env", "--continue")
    assert "Merged" in dsh.run("headless", f"/worktree merge {name}").stdout
    refusal = dsh.run("headless", f"/worktree discard {name}").stderr
    assert "Library (in lib)" in refusal
    assert "changed: notes.txt" in refusal
    assert "changed: .env" in refusal
    assert git(dsh, "ls-files").split() == [".gitignore", "lib", "new", "notes.txt"]


def test_the_terminal_works_merges_and_keeps_a_schedule_in_a_worktree(project):
    later = call("schedule_create", prompt="Wake.", after_seconds=1)
    project.script(later, say("Planned."), call("bash", command="touch made"), say("Awake now."))
    with open_terminal(project, "--worktree", "Make it in a second.") as terminal:
        terminal.shows("Changed 1 file")
        assert "was due at" in terminal.text
        assert not (project.workspace / "made").exists()
        terminal.type("/worktree merge\r")
        terminal.shows("Merged into main")
    assert (project.workspace / "made").exists()


def test_a_program_gets_a_worktree_through_the_sdk(project):
    project.script(call("bash", command="touch made"), say("Done."))
    launch = {"cwd": project.workspace, "env": project.env, "patches": project.patches}
    with Dsh(**launch, arguments=["--worktree"]) as sdk:
        sdk.run("Make it.")
    assert not (project.workspace / "made").exists()
    assert "changed: made" in project.run("headless", "/worktree").stdout


def shell(dsh, line):
    subprocess.run(line, shell=True, cwd=dsh.workspace, env=dsh.env, check=True)


MOVE_ON = "echo later > later; git add later; git commit -qm Later"


@pytest.mark.parametrize("obstacle", ["echo mine > notes.txt", "touch staged; git add staged", ":"])
def test_a_merge_keeps_edits_that_git_is_told_to_overlook(project, obstacle):
    dsh = project
    name = work(dsh, "echo two > notes.txt")
    shell(dsh, f"{MOVE_ON}; git update-index --assume-unchanged later; echo mine > later")
    shell(dsh, obstacle)
    merged = dsh.run("headless", f"/worktree merge {name}").returncode == 0
    assert merged == (obstacle == ":") and (dsh.workspace / "later").read_text() == "mine\n"
    assert git(dsh, "ls-files", "-v", "later") == "h later"


@pytest.mark.parametrize(
    ("mine", "command"),
    [
        ("out/db", "mkdir out; echo theirs > out/db; git add -f out/db"),
        ("out/db", "ln -s notes.txt out"),
        ("out/db", "mkdir -p out/db; touch out/db/a; git add -f out"),
    ],
)
def test_a_merge_replaces_no_ignored_file(project, mine, command):
    dsh = project
    name, path = work(dsh, command), dsh.file(mine, "mine")
    shell(dsh, MOVE_ON)
    assert f"replace your {mine}" in dsh.run("headless", f"/worktree merge {name}").stderr
    assert path.read_text() == "mine"
    shell(dsh, "rm -r out")
    assert dsh.run("headless", f"/worktree merge {name}").returncode == 0


@pytest.mark.parametrize("staging", ["git add -A", "git add -N ."])
def test_a_merge_commits_no_secret_file_that_was_staged(project, staging):
    dsh = project
    name = work(dsh, f"echo TOKEN=MADE-UP-1 > .env; touch new; {staging}")
    assert dsh.run("headless", f"/worktree merge {name}").returncode == 0
    assert git(dsh, "ls-files").split() == [".gitignore", "new", "notes.txt"]


def test_a_merge_takes_all_of_a_sparse_checkout_and_no_half_of_a_rebase(project):
    dsh = project
    shell(dsh, "mkdir far; touch far/old; git add .; git commit -qm Far; git sparse-checkout set x")
    name = work(dsh, "mkdir far; echo changed | tee far/old far/new")
    assert dsh.run("headless", f"/worktree merge {name}").returncode == 0
    assert git(dsh, "show", "HEAD:far/old") == git(dsh, "show", "HEAD:far/new") == "changed"
    commits = "for n in 1 2; do echo $n > notes.txt; git commit -qam $n; done"
    name = work(dsh, f"{commits}; git rebase --exec false HEAD~2")
    assert "rebase" in dsh.run("headless", f"/worktree merge {name}").stderr
    assert (dsh.workspace / "notes.txt").read_text() == "one\n"


@pytest.mark.parametrize(
    "obstacle",
    [
        "echo mine > notes.txt",
        "git update-index --skip-worktree notes.txt; echo mine > notes.txt",
        "touch staged; git add staged",
    ],
)
@pytest.mark.parametrize("has_moved_on", [True, False])
def test_a_refused_merge_keeps_a_folder_that_replaced_a_file(project, obstacle, has_moved_on):
    dsh = project
    shell(dsh, "touch part; git add part; git commit -qm Part; git config merge.ff false")
    name = work(dsh, "echo two > notes.txt")
    shell(dsh, f"{MOVE_ON}; git config --unset merge.ff" if has_moved_on else ":")
    shell(dsh, f"rm part; mkdir part; echo mine > part/new; {obstacle}")
    refusal = dsh.run("headless", f"/worktree merge {name}").stderr
    assert (dsh.workspace / "part/new").read_text() == "mine\n"
    assert "othing was merged" in refusal and obstacle.split()[-1] in refusal


def test_a_merge_puts_no_link_in_the_place_of_a_submodule(project):
    dsh = project
    add_library(dsh)
    git(dsh, "commit", "-qm", "Add the library")
    name = work(dsh, "git rm -q --cached library; rm -rf library; ln -s notes.txt library")
    mine = dsh.file("library/library.c", "mine")
    assert "your submodule library" in dsh.run("headless", f"/worktree merge {name}").stderr
    assert mine.read_text() == "mine"
    git(dsh, "submodule", "deinit", "--force", "library")
    assert dsh.run("headless", f"/worktree merge {name}").returncode == 0


def test_a_merge_commits_no_real_secret_over_a_masked_one(project):
    dsh = project
    dsh.file(".env", "TOKEN=MADE-UP-1234\n")
    name = work(dsh, "touch new; git add -A; git commit -qm All; echo two > notes.txt")
    assert "replace your .env" in dsh.run("headless", f"/worktree merge {name}").stderr
    work(dsh, "git rm -q --cached .env", "--continue")
    assert dsh.run("headless", f"/worktree merge {name}").returncode == 0
    assert git(dsh, "ls-files").split() == [".gitignore", "new", "notes.txt"]
    assert "MADE-UP" not in git(dsh, "log", "--all", "--patch")


def test_a_merge_commits_no_copied_file_and_names_what_it_leaves_out(project):
    dsh = project
    dsh.file(".worktreeinclude", "out/local.yml\n")
    dsh.file("out/local.yml", "password: mine\n")
    name = work(dsh, "echo dist > .gitignore; echo save-exact=true > .npmrc")
    done = dsh.run("headless", f"/worktree merge {name}")
    assert done.returncode == 0 and ": .npmrc, out/local.yml" in done.stderr
    assert git(dsh, "ls-files").split() == [".gitignore", "notes.txt"]


def test_a_staged_change_that_was_undone_does_not_stop_a_merge(project):
    undone = "echo three > notes.txt; git add .; echo two > notes.txt"
    name = work(project, f"echo two > notes.txt; git commit -qam Two; {undone}")
    assert project.run("headless", f"/worktree merge {name}").returncode == 0
    assert (project.workspace / "notes.txt").read_text() == "two\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_half_of_a_merge(project, number):
    dsh = project
    name = work(dsh, "echo two | tee a notes.txt z")
    dsh.file(".git/info/attributes", "notes.txt filter=slow")
    git(dsh, "config", "filter.slow.smudge", "touch ../begun; sleep 1; cat")
    with dsh.start("headless", f"/worktree merge {name}") as process:
        wait_until((dsh.user_home / "begun").exists)
        process.send_signal(number)
        process.communicate()
    wait_until(lambda: git(dsh, "log", "-1", "--format=%s") == "Change the notes.")
    assert git(dsh, "status", "--porcelain") == ""


def test_an_export_masks_secrets_after_the_worktree_is_gone(project):
    dsh = project
    dsh.file(".env", "TOKEN=MADE-UP-1234\n")
    name = work(dsh, "cat .env; touch new", "--reveal-secrets")
    (log,) = dsh.logs
    assert dsh.run("headless", f"/worktree discard {name} --force").returncode == 0
    exported = dsh.run("session", "export", log.parent.name).stdout
    assert "TOKEN=MASKED" in exported and b"MADE-UP" in log.read_bytes()
