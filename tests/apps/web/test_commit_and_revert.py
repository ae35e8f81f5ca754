"""Commit and Revert do what was asked, or leave the repository as it was."""

import subprocess

import pytest

from dsh_plugins.testing import call, say
from support import wait_until

pytestmark = pytest.mark.slow
COMMIT = "git add -A; git commit -qm all"
BEGIN = f"""find . -mindepth 1 -delete; git init -qb main
git config user.name A; git config user.email a@example.com
mkdir d; echo 1 | tee a b d/f .env; {COMMIT}"""
SIDE = f"git switch -qc side; echo side > a; {COMMIT}; git switch -q main; echo 2 > a; {COMMIT}"
STATE = "git rev-parse HEAD; git status --short; ls .git"


def shell(site, line):
    command = ["sh", "-c", line]
    return subprocess.run(command, cwd=site.workspace, env=site.env, capture_output=True).stdout


@pytest.fixture
def api(site):
    shell(site, BEGIN)
    with site.client() as client:
        id = client.post("/api/sessions").json()["id"]
        client.base_url = f"{site.url}/api/sessions/{id}"
        yield client


@pytest.mark.parametrize(
    ("setup", "paths", "reason"),
    [
        ("echo KEY=1 > .env; git rm --cached .env; echo .env > .gitignore", ".env", "still exists"),
        ("rm a; mkdir a; touch a/f", "a a/f", "still exists"),
        ("mv d e; ln -s e d", "d d/f e/f", "still exists"),
        (f"{SIDE}; git rebase side; echo 2 > b", "b", "a rebase is in progress"),
        (f"{SIDE}; git merge side; echo 2 > b", "b", "a merge is in progress"),
        (f"{SIDE}; git revert side; echo 2 > b", "b", "a revert is in progress"),
        (f"echo 3 > a; git stash; echo 2 > a; {COMMIT}; git stash pop", "a", "has a conflict"),
    ],
)
def test_a_commit_that_git_would_get_wrong_is_refused(site, api, setup, paths, reason):
    shell(site, setup)
    before = shell(site, STATE)
    answer = api.post("/commit", json={"message": "Mine", "paths": paths.split()}).json()
    assert reason in answer["error"] and shell(site, STATE) == before


def test_moves_and_odd_names_are_committed_and_a_tracked_secret_is_marked(site, api):
    shell(site, "git mv a z; rm -r d; touch d '*' ':x y'; echo KEY=1 > .env; chmod +x b")
    listed = api.get("/git").json()
    assert listed["secrets"] == [".env"]
    paths = [path for path in listed["uncommitted"] if path != ".env"]
    assert api.post("/commit", json={"message": "Mine", "paths": paths}).is_success
    assert shell(site, "git status --short") == b" M .env\n"


def test_a_revert_writes_no_lines_over_a_folder_or_a_former_link(site, api):
    shell(site, "ln -s b link")
    site.script(call("bash", command="rm a; mkdir a; touch a/f; sed -i s/1/2/ link"), say("Ok."))
    api.post("/messages", json={"text": "Go"})
    wait_until(lambda: site.events("turn/end") and len(api.get("/changes").json()) == 3)
    shell(site, "echo mine >> link")
    diffs = {change["path"]: change["diff"] for change in api.get("/changes").json()}
    for path, reason in (("a", "no longer a plain file"), ("link", "has been edited since")):
        answer = api.post("/revert", json={"path": path, "diff": diffs[path]}).json()
        assert reason in answer["error"]
    assert shell(site, "cat link; ls a") == b"2\nmine\nf\n"
