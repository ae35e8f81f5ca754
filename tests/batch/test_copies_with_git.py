"""git works in a copy as in the original, and cannot cost the user any uncommitted work."""

import json
import re
import subprocess

import pytest

from dsh_plugins.testing import call, say
from support import git

BEST_OF = ("--verify", "grep -q right answer", "--verify-attempts=1", "--best-of=1")
COMMIT = "git -c user.name=a -c user.email=a@b commit -q"


def commit_all(folder, message="first"):
    git(folder, "init", "-qb", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", message)


@pytest.fixture(params=["repository", "worktree", "subfolder"])
def place(dsh, request):
    """A workspace with one commit, `first`, and an uncommitted change to `notes`."""
    inside = "pkg/lib/" if request.param == "subfolder" else ""
    for name in (f"{inside}answer", f"{inside}notes", "other/file"):
        dsh.file(name, "old\n")
    dsh.file(".gitignore", "*.log\n")
    commit_all(dsh.workspace)
    folder = dsh.workspace / inside
    if request.param == "worktree":
        git(dsh.workspace, "worktree", "add", "-qb", "side", folder := dsh.user_home / "linked")
    else:
        git(dsh.workspace, "config", "core.worktree", dsh.workspace)
    (folder / "notes").write_text("old\nmine\n")
    return folder


@pytest.mark.parametrize("app", ["headless", "batch"])
def test_git_works_in_a_copy_and_leaves_the_original_alone(dsh, place, backend, app):
    look = "git status --short --branch; git log --format=%s; git rev-parse --show-prefix"
    script = f"touch a.log; {look}; echo right > answer; {COMMIT} -am mine; git log --format=%s"
    dsh.script(call("bash", command=script), say("done"))
    expected = "".join(git(place, *part.split()[1:]) for part in look.split("; "))
    task = dsh.file("../tasks.jsonl", '{"id": "a", "task": "Go"}')
    done = dsh.run(*(("headless", "Go", *BEST_OF) if app == "headless" else (app, task)), cwd=place)
    assert done.returncode == 0, done.stderr
    assert dsh.requests[-1].tool_results()[0].split() == [*expected.split(), "mine", "first"]
    assert git(place, "log", "--all", "--format=%s") == "first\n"
    assert (place / "answer").read_text() == ("right\n" if app == "headless" else "old\n")
    if app == "batch":
        (bundle,) = dsh.user_home.glob("tasks.results.jsonl.d/*/commits.bundle")
        git(place, "bundle", "verify", bundle)


@pytest.fixture
def dirty(dsh):
    for name in ("answer", "notes", "gone"):
        dsh.file(name, "old\n")
    dsh.file("tidy.sh", "git checkout -q -- . && git clean -qfd")
    commit_all(dsh.workspace)
    dsh.file("notes", "old\nmine\n")
    dsh.file("draft", "mine\n")
    (dsh.workspace / "gone").unlink()

    def run(*commands, then=()):
        steps = [call("bash", command=command) for command in (*commands, "echo right > answer")]
        dsh.script(*steps, say("done"), *then, say("done"))
        done = dsh.run("headless", "Go", "--json", *BEST_OF)
        return done, json.loads(done.stdout.splitlines()[-1])["changedFiles"]

    return run


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("git reset --hard; echo agent >> notes", "gone, notes"),
        ("git -c user.name=a -c user.email=a@b stash -u", "draft, gone, notes"),
        ("sh tidy.sh", "draft, gone, notes"),
        ("sh tidy.sh; cat draft gone notes", "draft, gone, notes"),
        ("sh tidy.sh; rm -f draft/old; echo agent >> notes", "draft, gone, notes"),
        ("git show HEAD:notes > notes", "notes"),
        ("echo agent > notes; mv draft final\ngit checkout notes; git clean -f", "draft, notes"),
    ],
)
def test_an_attempt_that_discards_uncommitted_work_is_not_applied(dsh, dirty, command, lost):
    done, changed = dirty(*command.splitlines())
    assert (done.returncode, changed) == (3, []) and f"changes to {lost}." in done.stderr
    assert (dsh.workspace / "notes").read_text() == "old\nmine\n"


@pytest.mark.parametrize(
    ("users", "command"),
    [
        ("seq 5 >> notes; git add notes; echo mine >> notes", "git checkout notes"),
        ("seq 5 > new; git add new; echo mine >> new", "git restore .; echo agent >> new"),
        ("chmod +x notes", "git reset --hard"),
        ("echo '    old' > notes", "git reset --hard; echo agent >> notes"),
    ],
)
def test_the_smallest_uncommitted_change_is_safe(dsh, users, command):
    dsh.file("notes", "old\n")
    commit_all(dsh.workspace)
    subprocess.run(users, shell=True, cwd=dsh.workspace, check=True)
    before = git(dsh.workspace, "diff")
    dsh.script(call("bash", command=f"{command}; echo right > answer"), say("done"), say("done"))
    done = dsh.run("headless", "Go", *BEST_OF)
    assert (done.returncode, git(dsh.workspace, "diff")) == (3, before)


@pytest.mark.parametrize(("first", "expected"), [("git clean -fdx", "mine"), ("true", "new")])
def test_an_ignored_file_is_not_replaced_by_one_made_after_git_clean(dsh, first, expected):
    dsh.file(".gitignore", "*.db\n")
    commit_all(dsh.workspace)
    data = dsh.file("dev.db", "mine")
    dsh.script(
        call("bash", command=f"{first}; printf new > dev.db; echo right > answer"), say("ok")
    )
    assert (dsh.run("headless", "Go", *BEST_OF).returncode, data.read_text()) == (0, expected)


def test_nested_repositories_and_ignored_files_are_safe_too(dsh):
    dsh.file("inner/.gitignore", "*.local")
    dsh.file("inner/notes", "old\n")
    commit_all(dsh.workspace / "inner")
    notes, local = dsh.file("inner/notes", "mine\n"), dsh.file("inner/settings.local", "mine")
    for command, code in [("reset --hard", 3), ("clean -fdx", 0)]:
        work = call("bash", command=f"git -C inner {command}; echo right > answer")
        dsh.script(work, *[say("done")] * (2 if code else 1))
        assert dsh.run("headless", "Go", *BEST_OF).returncode == code
    assert (notes.read_text(), local.read_text()) == ("mine\n", "mine")


def test_git_clean_costs_no_file_that_was_ignored_when_the_attempt_began(dsh):
    dsh.file("dist/tracked", "old")
    commit_all(dsh.workspace)
    dsh.file("../.config/git/ignore", "*.private\ndist/\n")
    dsh.file("data/.gitignore", "*\n")  # the rule goes with its folder
    own = [dsh.file("data/table", "mine"), dsh.file("notes.private", "mine")]
    own.append(dsh.file("dist/built", "mine"))
    work = "git clean -qfdx; rm dist/tracked; echo right > answer"
    dsh.script(call("bash", command=work), say("done"))
    done = dsh.run("headless", "Go", *BEST_OF)
    assert done.returncode == 0 and all(file.exists() for file in own), done.stderr
    assert not (dsh.workspace / "dist/tracked").exists()


def test_changes_that_are_hard_to_see_are_safe_too(dsh):
    large = "line\n" * 2_000_000
    for name, text in {"assumed": "old\n", "large": large, "s/h": "old\n"}.items():
        dsh.file(name, text)
    dsh.file("tidy.sh", "git checkout -q -- .")
    dsh.file(".gitattributes", "assumed eol=crlf")
    commit_all(dsh.workspace)
    git(dsh.workspace, "update-index", "--assume-unchanged", "assumed")
    for name, text in {"assumed": "mine\n", "large": f"{large}mine\n", "s/h": "mine\n"}.items():
        dsh.file(name, text)
    dsh.script(call("bash", command="sh tidy.sh; echo right > answer"), say("done"), say("done"))
    done = dsh.run("headless", "Go", *BEST_OF)
    assert done.returncode == 3 and "changes to assumed, large, s/h." in done.stderr


def test_what_the_verify_command_discards_stays_in_the_workspace(dsh, dirty):
    dsh.script(call("bash", command="echo right > answer"), say("done"))
    done = dsh.run("headless", "Go", "--verify", "git clean -fd", "--best-of=1")
    assert done.returncode == 0 and (dsh.workspace / "draft").exists()


def test_uncommitted_work_is_safe_where_git_refuses_to_list_it(dsh, dirty):
    dsh.env["GIT_CONFIG_PARAMETERS"] = "'status.showUntrackedFiles=nonsense'"
    assert dirty("unset GIT_CONFIG_PARAMETERS; git reset --hard")[0].returncode == 3


def test_an_attempt_can_bring_back_what_it_discarded(dsh, dirty, backend):
    def restore(request):
        backup = re.search(r"versions are in (\S+);", request.body.decode())[1]
        return call("bash", command=f"cp {backup}/notes .; rm gone")

    done, changed = dirty("git reset --hard", then=[restore])
    assert (done.returncode, changed) == (0, ["answer"])


def test_uncommitted_work_may_be_stashed_for_a_while_and_changed_on_purpose(dsh, dirty):
    stash = "git -c user.name=a -c user.email=a@b stash"
    done, changed = dirty(stash, f"{stash} pop", "sed -i s/mine/new/ notes; mv draft final")
    assert (done.returncode, changed) == (0, ["answer", "draft", "final", "notes"])


def test_uncommitted_files_may_be_deleted_by_a_pattern(dsh, dirty):
    done, changed = dirty("rm dra*")
    assert (done.returncode, changed) == (0, ["answer", "draft"])


@pytest.mark.parametrize(("users", "code"), [("fine", 0), ("broken", 3)])
def test_a_winner_is_verified_again_with_what_the_user_changed(dsh, place, users, code):
    def user_edits(request):
        (place / "notes").write_text(users)
        return say("done")

    dsh.script(call("bash", command="echo right > answer"), user_edits)
    verify = "grep -q right answer && ! grep broken notes && git log"
    done = dsh.run("headless", "Go", "--verify", verify, "--best-of=1", cwd=place)
    assert (done.returncode, (place / "notes").read_text()) == (code, users), done.stderr
    assert (place / "answer").read_text() == ("old\n" if code else "right\n")
    assert ("together with your changes to notes" in done.stderr) == bool(code)


@pytest.mark.parametrize("app", ["headless", "batch"])
def test_git_apply_takes_a_saved_diff_in_the_workspace(dsh, place, app):
    dsh.script(call("bash", command="echo new > answer"), say("done"))
    task = dsh.file("../tasks.jsonl", '{"id": "a", "task": "Go"}')
    dsh.run(*(("headless", "Go", *BEST_OF) if app == "headless" else (app, task)), cwd=place)
    (diff,) = dsh.user_home.rglob("changes.diff")
    git(place, "apply", diff)
    assert (place / "answer").read_text() == "new\n"


def test_new_files_in_a_tracked_node_modules_are_applied(dsh):
    dsh.file("fixture/node_modules/a/index.js", "a")
    commit_all(dsh.workspace)
    new = ["fixture/node_modules/b/index.js", "node_modules/c/index.js"]
    make = "".join(f"install -D /dev/null {path}; " for path in new)
    dsh.script(call("bash", command=f"{make}echo right > answer"), say("done"))
    assert dsh.run("headless", "Go", *BEST_OF).returncode == 0
    assert [(dsh.workspace / path).exists() for path in new] == [True, False]
