import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.kit.ignore_patterns import Patterns
from dsh_plugins.kit.ignoring import Rules
from dsh_plugins.sessions.checkpoints.packs import Packs
from dsh_plugins.testing import call, say
from dsh_plugins.testing.harness import API_KEY
from support import git, picture


def shell(dsh, command, **options):
    turn = dsh.turn(call("bash", command=command), say("done"), **options)
    assert "exit code" not in turn.results[-1], turn.results
    return turn


def test_all_that_a_shell_did_goes_back_and_forward_with_no_repository(dsh, session):
    for name in ("edit", "gone", "run.sh", "old/deep/a", "swap", "moved/b", os.fsdecode(b"\xff")):
        dsh.file(name, b"before\r\n\xe9")
    (dsh.workspace / "empty").mkdir()
    (dsh.workspace / "link").symlink_to("edit")
    dsh.turn(say("hello"), task="first words")
    before = picture(dsh.workspace)
    shell(
        dsh,
        "echo x > edit; rm -r gone old swap empty $'\\xff'; chmod +x run.sh; mv moved here;"
        " mkdir -p new/dir swap; touch new/dir/f swap/g; ln -sf run.sh link",
        task="second words",
        resume=True,
    )
    after = picture(dsh.workspace)
    assert "+++ b/edit" in session("show", "--diff").out
    assert "start of turn 2" in session("rewind").out
    assert picture(dsh.workspace) == before and "second words" not in session("show").out
    assert session("rewind", "--undo").code == 0
    assert picture(dsh.workspace) == after and "second words" in session("show").out
    assert "no rewind" in session("rewind", "--undo").err

    session("rewind")
    dsh.turn(say("again"), task="third words", resume=True)
    assert b"first words" in dsh.requests[-1].body and b"second" not in dsh.requests[-1].body
    assert "would be lost" in session("rewind", "--undo").err
    assert session("check").code == session("replay").code == 0


def test_it_stops_at_a_file_edited_since_and_leaves_other_edits_alone(dsh, session):
    shared, mine = dsh.file("shared", "0\n"), dsh.file("mine", "0\n")
    shell(dsh, "echo 1 >> shared; echo 1 > made")
    dsh.file("shared", "0\n1\nuser\n")
    shell(dsh, "echo 2 >> shared", resume=True)
    mine.write_text("user\n")
    before = picture(dsh.workspace)
    refused = session("rewind", "--turn", 1)
    assert refused.code == 1 and "shared" in refused.err and picture(dsh.workspace) == before
    assert session("rewind", "--turn", 1, "--force").code == 0
    assert shared.read_text() == "0\n" and mine.read_text() == "user\n"
    session("rewind", "--undo")
    assert picture(dsh.workspace) == before
    assert session("rewind").code == 0 and shared.read_text() == "0\n1\nuser\n"


def test_what_the_user_edits_while_the_model_thinks_is_not_the_agents(dsh, session):
    def meanwhile(request):
        time.sleep(0.03)  # past the tick of the file system's clock
        dsh.file("mine", "edited")
        return say("done")

    mine = dsh.file("mine", "0")
    dsh.turn(call("bash", command="touch made"), meanwhile)
    assert "mine: changed outside" in session("rewind").out
    assert mine.read_text() == "edited" and not (dsh.workspace / "made").exists()


def test_git_is_untouched_and_what_is_not_covered_is_named_and_kept(dsh, session):
    dsh.patch("- {id: checkpoints, merge: {maxFileBytes: 1000}}")
    dsh.file(".gitignore", "\ufeff.env\r\ndata/\r\n")
    for name, text in {".env": "A", "data/set": "rows", "big": "x" * 2000, "code": "0"}.items():
        dsh.file(name, text)
    git(dsh.workspace, "init", "-q")
    git(dsh.workspace, "add", "code")
    repository = picture(dsh.workspace / ".git")
    shell(dsh, "echo B >> .env; echo y >> big; echo 1 > code; : > .gitignore")
    report = session("rewind").out
    assert ".env: ignored" in report and "big: very large" in report and "data" not in report
    assert (dsh.workspace / "data/set").read_text() == "rows" and (dsh.workspace / ".env").exists()
    assert (dsh.workspace / "code").read_text() == "0"
    assert picture(dsh.workspace / ".git") == repository


def test_nothing_is_written_through_a_link(dsh, session, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    dsh.file("folder/file", "0")
    shell(dsh, "echo 1 > folder/file")
    (dsh.workspace / "folder").rename(outside / "folder")
    (dsh.workspace / "folder").symlink_to(outside / "folder")
    assert "a link" in session("rewind", "--force").out
    assert (outside / "folder/file").read_text() == "1\n"


def test_checkpoints_are_taken_only_where_something_can_change(dsh):
    dsh.file("a", "0")
    dsh.turn(call("read", file_path="a"), say("done"))
    shell(dsh, "cat a", permission="read-only")
    assert not (dsh.home / "checkpoints").exists()


def test_old_copies_are_cleaned_up_and_a_rewind_says_so(dsh, session):
    dsh.file("a", "0")
    shell(dsh, "echo 1 > a")
    old = dsh.logs[-1].parent.name
    dsh.file("a", "2")
    for path in (dsh.home / "checkpoints").rglob("*"):
        os.utime(path, (1, 1))
    shell(dsh, "true")
    assert len(list(dsh.home.glob("checkpoints/*/*"))) == 2
    assert "a: its copy has been cleaned up" in session("rewind", old).out


def test_another_runs_cleanup_spares_the_old_copies_that_a_turn_relies_on(dsh, session):
    def clean_up(request):
        Packs(dsh.home / "checkpoints/elsewhere").sweep(keep_days=30, keep_bytes=1 << 30)
        return call("bash", command="rm a")

    file = dsh.file("a", "0")
    time.sleep(0.03)  # past the tick of the file system's clock
    shell(dsh, "true")
    for path in (dsh.home / "checkpoints").rglob("*"):
        os.utime(path, (1, 1))
    dsh.turn(call("bash", command="true"), clean_up, say("done"))
    assert session("rewind").code == 0 and file.read_text() == "0"


def test_past_the_limits_the_user_is_told_first_and_changes_are_still_listed(dsh, session):
    dsh.patch("- {id: checkpoints, merge: {maxFiles: 2}}")
    for name, text in {"a": "0", "b": "0", "c": "longest"}.items():
        dsh.file(name, text)
    dsh.script(call("bash", command="echo 1 | tee a c"), say("done"))
    done = dsh.run("headless", "--json", "--progress", "Work")
    assert done.stderr.index("cannot be rewound") < done.stderr.rindex("    1")
    assert '"changedFiles":["a","c"]' in done.stdout
    assert "c: past the limit" in session("rewind").out
    assert (dsh.workspace / "a").read_text() == "0"


async def test_a_subagents_work_goes_back_with_the_turn_of_its_parent(dsh):
    dsh.script(say("ok"), call("bash", command="touch childs"), say("ok"))
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions())
        await agent.run("Hi")
        await (await ctx.agents.start(AgentOptions(parent=agent))).run("Work")
        assert [change[:2] for change in await ctx.checkpoints.changes(agent.id)] == [
            ("childs", "added")
        ]
        assert not (await ctx.commands.run(agent, "/rewind")).failed
        assert not len(agent.session.history) and not (dsh.workspace / "childs").exists()


def test_a_fork_can_be_rewound_past_its_start(dsh, session):
    shell(dsh, "touch made")
    session("fork")
    assert session("rewind").code == 0 and not (dsh.workspace / "made").exists()


PATHS = ["a.log", "keep.log", "build/x", "src/build", "src/a.log", "src/b.tmp", "doc/a/b.md", "#x"]


@pytest.mark.parametrize(
    "patterns",
    [
        "*.log\n!keep.log",
        "build/",
        "/build",
        "doc/**\n!doc/a\n**/build  ",
        "*.[^m]*\n!/src/",
        "/*\n!/src\n*.tmp",
        "doc/**/*.md\n\\#x",
        "*\n!*/\n!*.md",
        "src/*\n!src/b*",
        "[#]x\r\n[a-c].log\r\n",
        "*\n!*/\n![*\n!\\\n!/***/*.md",
    ],
)
def test_the_same_is_ignored_as_by_git(dsh, patterns):
    for path in PATHS:
        dsh.file(path, "")
    dsh.file(".gitignore", patterns)
    git(dsh.workspace, "init", "-q")
    rules = Rules().plus(str(dsh.workspace))

    def is_kept(path):
        parts = path.split("/")
        folders = ["/".join(parts[:depth]) + "/" for depth in range(1, len(parts))]
        return not any(rules.ignores(f"{dsh.workspace}/{part}") for part in [*folders, path])

    listed = git(dsh.workspace, "ls-files", "--others", "--exclude-standard").split()
    assert {*filter(is_kept, PATHS)} == {*listed} - {".gitignore"}


def test_secrets_in_the_workspace_are_never_copied_or_removed(dsh, session):
    key = dsh.file("vault/key", "open sesame")
    dsh.patch(f"- {{id: sandbox-policy, merge: {{secrets: ['{key.parent}']}}}}")
    shell(dsh, "touch made", permission="danger-full-access")
    assert session("rewind", "--force").code == 0 and key.exists()
    assert not any(b"sesame" in pack.read_bytes() for pack in dsh.home.glob("checkpoints/*/*"))


async def test_the_copies_of_a_workspace_can_be_forgotten(dsh):
    dsh.script(call("bash", command="echo 1 > a"), say("ok"))
    async with dsh.agent() as agent:
        await agent.run("Work")
        assert list(dsh.home.glob("checkpoints/*/*"))
        await agent.ctx.get("checkpoints").forget(str(dsh.workspace))
        assert not list(dsh.home.glob("checkpoints/*/*"))


def test_a_users_write_that_was_taken_for_the_agents_outlasts_the_rewind(dsh, session):
    mine = dsh.file("notes/mine", "0")
    shell(dsh, "echo precious > notes/mine; echo new > notes/too")  # nobody can tell who wrote
    kept = re.search(r"is kept in (.+)", session("rewind").out)[1]
    dsh.turn(say("on"), resume=True)
    shutil.rmtree(dsh.home / "checkpoints")
    assert mine.read_text() == "0" and "rewound-" in session("rewind", "--undo").err
    assert Path(kept, "notes/mine").read_text() == "precious\n"
    assert Path(kept, "notes/too").read_text() == "new\n"


def test_no_diff_or_export_shows_a_key(dsh, session):
    dsh.file(".env", "OPENAI_API_KEY=sk-forgotten-0123456789\n")
    dsh.file("settings.py", f"KEY = '{API_KEY}'\n")
    command = "rm .env; echo 1 | tee -a settings.py .env.example"
    shell(dsh, command, task=f"Use {API_KEY}", permission="danger-full-access")
    diff = session("show", "--diff").out
    assert ".env was deleted" in diff and "+++ b/.env.example" in diff
    assert "KEY = '[redacted]'" in diff and "sk-" not in diff
    for format in ("markdown", "jsonl", "html"):
        exported = session("export", "--format", format).out
        assert "[redacted]" in exported and API_KEY not in exported


def test_the_agent_cannot_read_the_copies(dsh):
    dsh.file("a", "open sesame")
    steps = call("bash", command=f"rm a; cat {dsh.home}/checkpoints/*/*"), say("done")
    assert "sesame" not in dsh.turn(*steps).results[0]


def test_copies_stay_within_their_bytes_however_young_they_are(dsh, session):
    dsh.patch("- {id: checkpoints, merge: {keepBytes: 350000}}")
    for number in range(5):
        before = picture(dsh.workspace)
        shell(dsh, "head -c 100000 /dev/urandom > big", resume=number > 0)
    assert sum(path.stat().st_size for path in dsh.home.glob("checkpoints/*/*")) <= 350_000
    assert session("rewind").code == 0 and picture(dsh.workspace) == before


def test_a_damaged_journal_gives_no_order_to_write_elsewhere(dsh, session):
    victim = dsh.file(dsh.user_home / "victim", "safe")
    shell(dsh, "touch made")
    file = dsh.logs[-1].with_name("changes.ndjson")
    sound = file.read_text()
    odd = [sound.replace("made", name) for name in ("../victim", str(victim), "", "\\u0000")]
    odd += ["1", "[]", "{}", '{"seq": 0, "changes": {"a": [1]}}', "[" * 100_000, sound[:-9]]
    file.write_text("\r\n".join([*odd, sound]))
    assert "with 1 path restored" in session("rewind", "--force").out
    assert victim.exists() and not (dsh.workspace / "made").exists()


def test_a_scan_that_was_recorded_again_after_a_kill_is_no_conflict(dsh, session):
    file = dsh.file("file", "old")
    shell(dsh, "echo new > file")
    journal = dsh.logs[-1].with_name("changes.ndjson")
    journal.write_text(journal.read_text() * 2)
    assert session("rewind").code == 0 and file.read_text() == "old"


def test_no_pattern_takes_exponential_time():
    patterns = Patterns(b"*a" * 30 + b"b\n" + b"**/a/" * 30 + b"b\n" + b"[" * 50_000)
    assert patterns.verdict("a" * 250) is patterns.verdict("a/" * 100) is None
    assert patterns.verdict("a" * 250 + "b") and patterns.verdict("a/" * 100 + "b")


@pytest.mark.parametrize("seed", range(int(os.environ.get("DSH_TEST_SEEDS", "5"))))
def test_ignore_rules_agree_with_git(tmp_path, seed):
    choose = random.Random(seed)
    names = ["a", "b", "ab", "a.log", "é b"]
    parts = [*names, "*", "**", "*.log", "?", "[ab]", "[!a]*", "a*", "*a*b*", "***"]
    parts += ["[[:alpha:]]*", "[^[:punct:]b]", "[b-a]", "[]a]", "[a-]", "\\a", "??\\ b", "[a", "a "]
    folders = [f"{x}/{y}/" for x in names for y in names[:2]] + [f"{x}/" for x in names]
    paths = folders + [f"{folder}{name}" for folder in folders for name in names[2:]]
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for _ in range(20):
        lines = [
            choose.choice(["", "", "!", "/"])
            + "/".join(choose.choices(parts, k=choose.randint(1, 3)))
            + choose.choice(["", "", "/"])
            for _ in range(4)
        ]
        text = choose.choice(["\n", "\r\n"]).join([*lines, "# a", ""]).encode()
        (tmp_path / ".gitignore").write_bytes(text)
        asked = "\0".join(path.rstrip("/") for path in paths)
        command = ["git", "-C", tmp_path, "check-ignore", "-z", "--stdin"]
        by_git = subprocess.run(command, input=asked, capture_output=True, text=True).stdout
        verdict = Patterns(text).verdict
        ours = {
            path.rstrip("/")
            for path in paths
            if verdict(path) or any(verdict(f) for f in folders if path.startswith(f))
        }
        assert ours == set(filter(None, by_git.split("\0"))), lines
