"""Checkpoints leave unchanged files to git. That must be exact in every kind of repository."""

import subprocess
import time

import pytest

from dsh_plugins.testing import call, say
from support import need, picture, wait_until

GIT = 'git() { command git -c user.name=T -c user.email=t@example.org "$@"; }'
FILES = r"mkdir sub other; printf 'one\nsecret $Id$\n' | tee a sub/b other/c >/dev/null"
FILES += "; echo left to git > untouched"
COMMIT = "git add -A; git commit -qm all"
MASK = "git config filter.mask.clean 'sed s/secret/XXXXXX/'"
"""Makes blobs that differ from their files, but not in size."""
CHANGE_ALL = "find * -name '.git*' -prune -o -type f ! -name untouched -print | xargs sed -i 1i1"

REPOSITORIES = {
    "autocrlf": f"git config core.autocrlf true; {COMMIT}; rm a sub/b; git checkout -q .",
    "mixed line ends": rf"echo '* text' > .gitattributes; printf 'a\r\nb\n' > a; {COMMIT}",
    "ident": f"echo '* ident' > .gitattributes; {COMMIT}; rm a; git checkout -q a",
    "encoding": "echo 'a working-tree-encoding=IBM1047' > .gitattributes;"
    f" iconv -t IBM1047 sub/b > a; {COMMIT}",
    "filter": f"{MASK}; echo 'b filter=mask' > sub/.gitattributes; {COMMIT}",
    "filter of the clone": f"{MASK}; echo 'b filter=mask' > .git/info/attributes; {COMMIT}",
    "untracked filter": f"{MASK}; echo 'b filter=mask' > sub/.gitattributes;"
    f" echo .gitattributes > .gitignore; {COMMIT}",
    "filter of the user": f"{MASK}; mkdir -p ~/.config/git;"
    f" echo 'b filter=mask' > ~/.config/git/attributes; {COMMIT}",
    "filter in a named file": f"{MASK}; git config --global core.attributesFile '~/mine';"
    f" echo 'b filter=mask' > ~/mine; {COMMIT}",
    "filter for some folders": f"{MASK}; git config -f ~/work core.attributesFile '~/mine';"
    " git config --global includeIf.gitdir:$PWD/.path '~/work';"
    f" echo 'b filter=mask' > ~/mine; {COMMIT}",
    "filter for one branch": f"{MASK}; git config -f ~/work core.attributesFile '~/mine';"
    " git switch -qc job; git config includeIf.onbranch:job.path '~/work';"
    f" echo 'b filter=mask' > ~/mine; {COMMIT}",
    "filter of the worktree": f"{MASK}; git config extensions.worktreeConfig true;"
    " git config --worktree core.attributesFile '~/mine';"
    f" echo 'b filter=mask' > ~/mine; {COMMIT}",
    "folder behind a link": f"{COMMIT}; mv sub real; ln -s real sub",
    "skip-worktree": f"{COMMIT}; git update-index --skip-worktree a; sed -i s/one/two/ a",
    "ignorestat": f"git config core.ignoreStat true; {COMMIT}; sed -i s/one/two/ a",
    "sparse": f"{COMMIT}; git sparse-checkout set sub",
    "sparse index": f"{COMMIT}; git sparse-checkout set --sparse-index sub",
    "packed sparse index": f"{COMMIT}; git gc -q; git sparse-checkout set --sparse-index sub",
    "split index": f"git config core.splitIndex true; git config index.version 4; {COMMIT}",
    "sha256": f"rm -rf .git; git init -q --object-format=sha256; {COMMIT}",
    "staged": f"{COMMIT}; echo 2 >> a; git add a; echo new > new; git add -N new",
    "conflict": f"{COMMIT}; git switch -qc side; echo 2 >> a; {COMMIT}; git switch -q -;"
    f" echo 3 >> a; {COMMIT}; ! git merge -q side",
    "no links or modes": f"ln -s a link; chmod +x a; {COMMIT}; git config core.symlinks false;"
    " git config core.fileMode false; rm link; git checkout -q link; chmod -x a",
    "submodule": f"(git init -q ~/module; cd ~/module; echo m > m; {COMMIT});"
    f" git -c protocol.file.allow=always submodule -q add ~/module module; {COMMIT}",
    "linked worktree": f"{COMMIT}; git clone -q . ~/main; here=$PWD; rm -rf .git *;"
    " git -C ~/main worktree add -q $here",
    "borrowed objects": f"{COMMIT}; git clone -q . ~/main; rm -rf .git *; git clone -qs ~/main .",
    "missing blobs": f"{COMMIT}; rm -rf .git/objects/??",
    "damaged index": f"{COMMIT}; echo damaged > .git/index",
    "same second": "touch -d '1 hour ago' a; git add -A; git config core.trustctime false;"
    " sleep 0.02; cp -p a ~/a; printf two | dd of=a conv=notrunc 2>/dev/null; touch -r ~/a a",
}


@pytest.fixture
def repository(dsh, monkeypatch):
    """Makes a repository whose files count as old at once."""
    monkeypatch.setattr("dsh_plugins.sessions.checkpoints.baseline._GIT_SLACK", 0)
    need("git")

    def make(script=COMMIT):
        script = f"set -e; {GIT}; git init -q; {FILES}; {script}; touch -d tomorrow .git/index || :"
        subprocess.run(["bash", "-c", script], cwd=dsh.workspace, env=dsh.env, check=True)
        time.sleep(0.02)  # past the tick of the file system's clock
        return picture(dsh.workspace)

    return make


def shell(dsh, command, **options):
    steps = call("bash", command=command), say("done")
    turn = dsh.turn(*steps, permission="danger-full-access", **options)
    assert "exit code" not in turn.results[-1], turn.results


@pytest.mark.parametrize("kind", REPOSITORIES)
def test_files_come_back_byte_for_byte(dsh, session, repository, kind):
    before = repository(REPOSITORIES[kind])
    shell(dsh, f"{CHANGE_ALL}; mkdir -p other; echo new > other/c; test -f .git || rm -rf .git")
    after = picture(dsh.workspace)
    is_copied = any(
        b"left to git" in pack.read_bytes() for pack in dsh.home.glob("checkpoints/*/*")
    )
    assert is_copied == (kind in ("missing blobs", "damaged index"))
    assert session("rewind").code == 0 and picture(dsh.workspace) == before
    assert session("rewind", "--undo").code == 0 and picture(dsh.workspace) == after


def test_files_outlast_a_prune(dsh, session, repository):
    before = repository("git add -A")
    shell(dsh, "git rm -qrf .; git gc -q --prune=now")
    assert session("rewind").code == 0 and picture(dsh.workspace) == before


def kill_after(dsh, command):
    dsh.script(call("bash", command=f"{command}; sleep 0.6; touch $HOME/on; sleep 3"))
    with dsh.start("headless", "--permission=danger-full-access", "Work") as run:
        wait_until((dsh.user_home / "on").exists)
        run.kill()


@pytest.mark.slow
def test_a_killed_turn_can_be_rewound_after_its_folder_was_renamed(dsh, session, repository):
    before = repository()
    kill_after(dsh, "rm -r sub")
    id = dsh.logs[-1].parent.name
    dsh.workspace = dsh.workspace.rename(dsh.workspace.with_name("renamed"))
    dsh.script(say("ok"))
    assert dsh.run("headless", "--session-id", id, "Go on").returncode == 0
    assert session("rewind", "--turn", 1).code == 0 and picture(dsh.workspace) == before


@pytest.mark.slow
def test_a_checkpoint_that_a_power_cut_has_damaged_costs_only_its_turn(dsh, session, repository):
    repository()
    kill_after(dsh, "rm -r sub")
    for index in dsh.home.glob("checkpoints/*/git-*/index"):
        index.write_bytes(b"")
    before = picture(dsh.workspace)
    shell(dsh, "rm a", resume=True)
    assert "a turn that crashed is lost" in session("rewind", "--turn", 1).out
    assert picture(dsh.workspace) == before


def test_a_filter_that_is_set_above_the_workspace_counts(dsh, session, repository):
    repository(f"{MASK}; echo 'sub/b filter=mask' > .gitattributes; {COMMIT}")
    dsh.workspace /= "sub"
    before = picture(dsh.workspace)
    shell(dsh, "rm b")
    assert session("rewind").code == 0 and picture(dsh.workspace) == before
