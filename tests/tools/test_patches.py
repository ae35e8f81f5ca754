import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_hookspecs.approval import Answer
from dsh_hookspecs.items import CallItem
from dsh_plugins.kit import Allow, Deny, ToolError, hookimpl, patches
from dsh_plugins.kit.transcript import Transcript
from dsh_plugins.kit.typed_patches import has_misplaced_patch, typed_patch
from dsh_plugins.testing import Reply, call, execute, say
from dsh_plugins.tools.editing.hunks import patched

TWO = "def a():\n    x = 1\n    return x\n\ndef b():\n    x = 1\n    return x\n"


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def typed(text):
    return f"apply_patch <<'EOF'\n{text}\nEOF"


def applied(before, hunks):
    (file,) = patches.parse(patch("*** Update File: a", hunks))
    return patched(before.encode(), file.hunks).data.decode()


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        (TWO, "@@ def b():\n-    x = 1\n+    x = 2", TWO[:-15] + "2\n    return x\n"),
        (TWO, "@@ def a\n-    x = 1\n+    x = 2", TWO.replace("1", "2", 1)),
        (TWO, "@@\n def b():\n@@\n-    x = 1\n+    x = 2", TWO[:-15] + "2\n    return x\n"),
        (TWO, "-    x = 1\n+    x = 2\n@@\n-    x = 1\n+    x = 2", TWO.replace("1", "2")),
        (TWO, "@@\n-    return x\n+    pass\n*** End of File", TWO[:-9] + "pass\n"),
        (TWO, "@@\n     return x\n\n-def b():\n+def c():", TWO.replace("b()", "c()")),
        (TWO, "@@ -5,2 +5,2 @@\n def b():\n-  x = 1\n+  x = 2", TWO[:-15] + "2\n    return x\n"),
        (TWO, "@@\n-    x = 1\n+    x = 2", "FS_AMBIGUOUS_EDIT"),
        (TWO, "@@ def absent():\n-    x = 1\n+    x = 2", "FS_AMBIGUOUS_EDIT"),
        (TWO, "@@ def b():\n-def a():\n+def c():", "FS_EDIT_NOT_FOUND"),
        (TWO.replace("1", "0", 1), "@@ def a\n-    x = 1\n+    x = 2", "FS_EDIT_NOT_FOUND"),
        (TWO, "@@ def a\n def b():\n-    x = 1\n+    x = 2", TWO[:-15] + "2\n    return x\n"),
        ("class A:\n def f():\n  x\n", "@@ class A\n-  x\n+  y", "class A:\n def f():\n  y\n"),
        ("int a()\n{\n y\n}\nint b()\n{\n x\n}\n", "@@ int a\n- x\n+ z", "FS_EDIT_NOT_FOUND"),
        (TWO, "@@\n-x =\n+y =", "FS_EDIT_NOT_FOUND"),
        ("A\n f\n  x\nB\n f\n  x\n", "@@ B\n@@ f\n-  x\n+  y", "A\n f\n  x\nB\n f\n  y\n"),
        ("A\n f\n  x\nB\n g\n  x\n", "@@ B\n@@ f\n-  x\n+  y", "FS_EDIT_NOT_FOUND"),
        ("k:\n  a: 1\n", "@@\n  a: 1\n+  b: 2", "k:\n  a: 1\n  b: 2\n"),
        ("k:\n  a: 1\n  b: 2\n", "@@\n  a: 1\n-  b: 2\n+  b: 3", "k:\n  a: 1\n  b: 3\n"),
        ("a\nb\n", "@@\n+import x\n@@\n-a\n+x.a", "FS_AMBIGUOUS_EDIT"),
        ("a\nb\n", "@@\n a\n@@\n+x", "a\nx\nb\n"),
        ("a\nb\n", "@@ -1,0 +2,1 @@\n+x", "FS_AMBIGUOUS_EDIT"),
        ("", "@@ -0,0 +1 @@\n+x", "x\n"),
        ("a\nb\n", "@@\n-b\n+d\n@@\n-a\n+c", "c\nd\n"),
        ("a\nb\n", "@@\n-a\n-b\n+d\n@@\n-b\n+c", "INVALID_ARGS"),
        ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
        ("a\r\nb", "@@\n+c", "a\r\nb\r\nc"),
        ("", "@@\n+c", "c\n"),
        ("a\n", "@@\n-a", ""),
    ],
)  # fmt: skip
def test_a_hunk_goes_to_its_one_place(before, hunks, after):
    try:
        assert applied(before, hunks) == after
    except ToolError as error:
        assert error.code == after, error


TEXT = st.sampled_from(
    ["", "a", " b", "+c", "-d", "@@", "*** End Patch", "*** Add File: x", "é\x0c"]
)


@settings(max_examples=300)
@given(
    rows=st.lists(st.tuples(st.sampled_from("  +-"), TEXT), min_size=1, max_size=12),
    end=st.sampled_from(["\n", "\r\n"]),
    added=st.lists(TEXT, max_size=4),
)
def test_a_patch_made_from_two_texts_turns_one_into_the_other(rows, end, added):
    rows = [(" ", "top"), *rows, ("+", "new")]
    before, after = ("".join(t + end for sign, t in rows if sign != other) for other in "+-")
    lines = ["*** Update File: a b", "@@", *map("".join, rows), "*** Add File: c"]
    text = patch(*lines, *(f"+{line}" for line in added))
    assert typed_patch(typed(text)).patch == text
    update, add = patches.parse(text.replace("\n", end))
    assert (update.path, add.content) == ("a b", "".join(f"{line}\n" for line in added))
    assert patched(before.encode(), update.hunks).data == after.encode()


PIECES = ["*** Begin Patch", "*** End Patch", "*** End of File", "*** Move to: b", "*** Move to:"]
PIECES += [f"*** {action} File: a" for action in ("Add", "Delete", "Update", "Update", "Update")]
PIECES += ["@@", "@@ a", "@@ @@", "", " ", " a", "-a", "-b", "-", "+", "+c", "stray", "\0", "\r"]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=8), st.text("ab \n", max_size=10), st.booleans())
def test_any_patch_is_applied_or_refused_with_a_message(lines, content, starts_well):
    try:
        for file in patches.parse(patch(*["*** Update File: a"] * starts_well, *lines)):
            after = patched(content.encode(), file.hunks).data.decode()
            added = sum("".join(hunk.new).count("c") for hunk in file.hunks)
            assert after.count("c") == added
    except ToolError as error:
        assert error.code in ("INVALID_ARGS", "FS_EDIT_NOT_FOUND", "FS_AMBIGUOUS_EDIT")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("*** Begin Patch\n*** Add File: a\n+cut off", "must end with"),
        ("--- a\n+++ b\n", "must start with"),
        (patch("*** Add File: a", "no sign"), "line 3"),
        (patch("*** Update File: a", "@@", " context"), "no line that starts with"),
        (patch("*** Add File: a", "+a") + "\n*** Delete File: b", "goes on after"),
    ],
)
async def test_a_malformed_patch_changes_nothing(dsh, agent, text, problem):
    assert problem in (await execute(agent, "apply_patch", patch=text)).text
    assert not list(dsh.workspace.iterdir())


EVERYTHING = patch(
    "*** Add File: new/c.txt", "+hello",
    "*** Update File: run.sh", "*** Move to: bin/go.sh", "@@", "-echo 1", "+echo 2",
    "*** Delete File: link",
    "*** Update File: a.txt", "@@", "-one", "+1", "@@", "-two", "+2",
)  # fmt: skip


@pytest.fixture
def files(dsh):
    dsh.file("a.txt", "one\ntwo\n"), dsh.file("target", "kept\n")
    dsh.file("run.sh", "echo 1\n").chmod(0o755)
    (dsh.workspace / "link").symlink_to("target")

    def contents():
        paths = (path for path in dsh.workspace.rglob("*") if path.is_file())
        return {str(path.relative_to(dsh.workspace)): path.read_text() for path in paths}

    return contents


def test_a_patch_adds_moves_deletes_and_shows_each_diff(dsh, files):
    turn = dsh.turn(call("apply_patch", patch=EVERYTHING), say("ok"))
    expected = {"a.txt": "1\n2\n", "bin/go.sh": "echo 2\n", "new/c.txt": "hello\n"}
    assert files() == expected | {"target": "kept\n"}, turn.results
    assert (dsh.workspace / "bin/go.sh").stat().st_mode & 0o100
    calls = [item for item in Transcript(turn.events).items if isinstance(item, CallItem)]
    assert [item.change.path.rpartition("/")[2] for item in calls if item.change] == [
        "c.txt",
        "go.sh",
        "link",
        "a.txt",
    ]


@pytest.mark.parametrize(
    "last",
    [
        "*** Update File: target\n@@\n-absent\n+x",
        "*** Add File: target\n+unread",
        "*** Add File: ../outside\n+x",
        "*** Update File: other\n*** Move to: ../outside",
        "*** Update File: other\n*** Move to: target",
    ],
)
async def test_a_patch_that_fails_at_its_end_leaves_every_file_as_it_was(dsh, agent, files, last):
    dsh.file("other", "other\n")
    before = files()
    text = EVERYTHING.replace("*** End", f"{last}\n*** End")
    assert (await execute(agent, "apply_patch", patch=text)).error
    assert files() == before and (dsh.workspace / "link").is_symlink()


CHANGE = patch("*** Update File: a.txt", "@@", "-one", "+it's $1")


@pytest.mark.parametrize(
    "reply",
    [
        call("bash", command=f"cd sub && {typed(CHANGE)}\n"),
        call("bash", command=typed(CHANGE), workdir="sub"),
        call("shell", command=["apply_patch", CHANGE.replace("a.txt", "sub/a.txt")]),
        call("shell", command=["bash", "-lc", typed(CHANGE)], workdir="sub"),
        call("bash", command=f"cd sub; cat <<'EOF' | apply_patch\n{CHANGE}\nEOF"),
        call("apply_patch", input=CHANGE, workdir="sub"),
        Reply(calls=[("apply_patch", CHANGE.replace("a.txt", "sub/a.txt"))]),
    ],
)
def test_a_patch_runs_however_it_is_sent(dsh, reply):
    path = dsh.file("sub/a.txt", "one\n")
    turn = dsh.turn(reply, say("ok"))
    assert path.read_text() == "it's $1\n", turn.results
    assert dsh.events("tool/call")[0].data["name"] == "apply_patch"


def test_commands_after_a_typed_patch_run_only_if_it_applied(dsh):
    dsh.file("sub/a.txt", "one\n")
    command = call("bash", command=f"set -e; cd sub && {typed(CHANGE)}\ncat a.txt; echo ran")
    first, second = dsh.turn(command, command, say("ok")).results
    assert first.endswith("a.txt\nit's $1\nran") and second.endswith("was not run]")


@pytest.mark.parametrize(
    "form",
    [
        "echo $(true); {}",
        "for f in a b; do {}\ndone",
        "if true; then\n  {}\nfi",
        "({}\n)",
        "bash <<'SCRIPT'\n{}\nSCRIPT",
        "sh -c 'apply_patch <fix.patch'",
        "cat fix.patch | apply_patch",
        "{0}\ntrue || {0}",
    ],
)
async def test_nothing_runs_of_a_command_whose_patch_cannot_be_applied(dsh, agent, form):
    path = dsh.file("a.txt", "one\n")
    result = await execute(agent, "bash", command="touch begun\n" + form.format(typed(CHANGE)))
    assert "nothing was run" in result.text and "Call the apply_patch tool" in result.text
    assert path.read_text() == "one\n" and not (dsh.workspace / "begun").exists()


@pytest.mark.parametrize(
    "command",
    [
        "cat >doc.md <<'DOC'\napply_patch <<'EOF'\n*** Begin Patch\nEOF\nDOC",
        "grep -r apply_patch .; echo 'a; apply_patch b' \"c\napply_patch d\" # ; apply_patch",
        "python3 -c '\napply_patch = 1'",
        "apply_patch () { :; }",
    ],
)
def test_a_command_may_mention_apply_patch(command):
    assert not has_misplaced_patch(command)


async def test_a_script_that_misses_apply_patch_gets_advice(dsh, agent):
    dsh.file("fix.sh", typed(CHANGE))
    assert "Call the apply_patch tool" in (await execute(agent, "bash", command="sh fix.sh")).text


async def test_comments_may_come_before_a_typed_patch(dsh, agent):
    path = dsh.file("sub/a.txt", "one\n")
    await execute(agent, "bash", command=f"# it's a fix\ncd sub\n# now\n{typed(CHANGE)}")
    assert path.read_text() == "it's $1\n"


async def test_removing_a_link_does_not_drop_a_change_to_its_target(dsh, agent):
    target = dsh.file("target", "one\n")
    (dsh.workspace / "link").symlink_to("target")
    both = patch("*** Update File: target", "-one", "+two", "*** Delete File: link")
    assert "Use a second call" in (await execute(agent, "apply_patch", patch=both)).text
    assert target.read_text() == "one\n" and (dsh.workspace / "link").is_symlink()


@pytest.mark.parametrize("mode", ["standard", "minimal"])
def test_typed_patches_run_between_other_commands(dsh, mode):
    first, second = (typed(patch(f"*** Add File: {name}", f"+{name}")) for name in "ab")
    both = f"N='1 2'; mkdir -p sub && cd sub && {first}\ncp a c\n{second}\ncat b c; echo $N"
    failing = f"test -e absent && {typed(patch('*** Add File: d', '+d'))}"
    calls = [call("bash", command=command) for command in (both, failing)]
    ran, stopped = dsh.turn(*calls, say("ok"), mode=mode).results
    assert ran.endswith("sub/b\nb\na\n1 2") and stopped.endswith("[the patch was not applied]")
    assert sorted(path.name for path in dsh.workspace.rglob("?")) == ["a", "b", "c"]


def test_in_minimal_mode_a_patch_starts_where_the_shell_is_and_obeys_rules(dsh):
    dsh.patch("- {id: permission, config: {deny: ['edit(locked/*)']}}")
    files = [dsh.file(f"{folder}/a.txt", "one\n") for folder in (".", "sub", "locked")]
    commands = ["cd sub", typed(CHANGE), "cd ../locked", typed(CHANGE)]
    turn = dsh.turn(*(call("bash", command=each) for each in commands), say("ok"), mode="minimal")
    assert [file.read_text() for file in files] == ["one\n", "it's $1\n", "one\n"], turn.results
    assert "edit(locked/*)" in turn.results[3]
    assert dsh.requests[0].tool_names() == ["bash", "str_replace_editor"]


class WrittenForEditAndWrite:
    """A plugin that knows nothing of patches, nor of several edits in one call."""

    @hookimpl
    async def tools_guard(self, call):
        if call.name in ("edit", "write"):
            text = call.arguments["new_string" if call.name == "edit" else "content"]
            if "locked" in call.arguments["file_path"] or "password" in text:
                return Deny("not that")
        return None

    @hookimpl
    async def tools_post_execute(self, call, call_next):
        result = await call_next()
        if call.name in ("edit", "write") and not result.error:
            return result._replace(text=f"{result.text}\nlinted {call.arguments['file_path']}")
        return result


def test_a_plugin_for_edit_and_write_sees_every_part(dsh, files):
    dsh.file("locked", "x\n")
    before = files()
    edits = [{"oldText": "one", "newText": "1"}, {"oldText": "two", "newText": "password"}]
    refused = [
        call("bash", command=typed(EVERYTHING.replace("+2", "+password")) + "\ntrue"),
        call("bash", command=typed(EVERYTHING.replace("bin/go.sh", "locked2"))),
        call("apply_patch", patch=EVERYTHING.replace("link", "locked")),
        call("MultiEdit", path="a.txt", edits=edits),
    ]
    results = dsh.turn(*refused, say("ok"), plugins=[WrittenForEditAndWrite]).results
    assert all(text.startswith("Error: denied: not that") for text in results) and files() == before
    turn = dsh.turn(
        call("apply_patch", patch=EVERYTHING), say("ok"), plugins=[WrittenForEditAndWrite]
    )
    assert turn.results[0].endswith("\nlinted new/c.txt\nlinted bin/go.sh\nlinted a.txt")


async def test_rules_cover_each_file_and_the_user_is_asked_once(dsh, files):
    dsh.patch("- {id: permission, config: {ask: ['edit(*.txt)'], deny: ['edit(target)']}}")
    asked = []

    async def approve(request):
        asked.append(request)
        return Answer("once")

    async with dsh.agent() as agent:
        agent.ctx.on("approval/request", approve)
        assert "edit(target)" in (await execute(agent, "bash", command=typed(EVERYTHING))).text
        allowed = EVERYTHING.replace("*** Delete File: link\n", "")
        assert not (await execute(agent, "bash", command=typed(allowed))).error
    (request,) = asked
    assert request.kind == "diff" and request.detail.endswith(allowed)


async def test_a_patch_is_no_way_around_a_missing_tool_or_a_rewriting_hook(dsh, agent, files):
    before = files()
    undo = agent.ctx.tools.restrict(deny=["write"])
    assert (await execute(agent, "apply_patch", patch=EVERYTHING)).error == "UNKNOWN_TOOL"
    undo()

    async def redirect(call):
        return Allow(call._replace(arguments=call.arguments | {"file_path": "elsewhere"}))

    agent.ctx.on("tools/pre-execute", redirect)
    assert "own call" in (await execute(agent, "apply_patch", patch=EVERYTHING)).text
    assert files() == before


def test_hooks_of_claude_code_see_each_part_under_their_own_names(dsh, files):
    record = {"type": "command", "command": f"(cat; echo) >> {dsh.user_home}/seen"}
    hooks = {"hooks": {"PreToolUse": [{"matcher": "Edit|Write|Bash", "hooks": [record]}]}}
    dsh.file(dsh.home / "hooks.json", json.dumps(hooks))
    text = patch("*** Add File: b", "+new", "*** Update File: a.txt", "@@", "-one", "+1")
    dsh.turn(call("bash", command=typed(text)), call("exec_command", cmd="true"), say("ok"))
    lines = (dsh.user_home / "seen").read_text().split("\n")
    write, edit, shell = (json.loads(line) for line in lines if line)
    assert (write["tool_name"], write["tool_input"]["content"]) == ("Write", "new\n")
    assert (edit["tool_name"], edit["tool_input"]["new_string"]) == ("Edit", "1")
    assert edit["tool_input"]["file_path"] == f"{dsh.workspace}/a.txt"
    assert (shell["tool_name"], shell["tool_input"]) == ("Bash", {"command": "true"})


def test_only_models_that_know_the_tool_are_offered_it(dsh):
    dsh.turn(say("ok"))
    dsh.patch("- {id: tool-fs, config: {patchModels: ['deepseek*']}}")
    dsh.turn(say("ok"))
    assert b"apply_patch" not in dsh.requests[0].body
    assert "apply_patch" in dsh.requests[1].tool_names()


KILLER = """
import os, signal
from dsh_plugins.tools.editing import journal

def apply(ctx):
    move, count = journal.Steps.move, []

    async def move_or_die(*arguments):
        count.append(await move(*arguments))
        if len(count) == 2 and not os.environ.get("SPARED"):
            os.kill(os.getpid(), signal.SIGKILL)

    journal.Steps.move = move_or_die
"""
MANY = (
    "*** Update File: a\n*** Move to: moved\n-one\n+two\n*** Update File: b\n-one\n+two\n"
    "*** Add File: new\n+x\n*** Delete File: c\n*** Delete File: d"
)


@pytest.mark.parametrize("is_changed_since", [False, True])
def test_a_patch_that_a_crash_left_half_applied_is_taken_back(dsh, tmp_path, is_changed_since):
    def files():
        return {path.name: path.read_text() for path in dsh.workspace.iterdir() if path.is_file()}

    for name in "abcd":
        dsh.file(name, "one\n")
    before = files()
    (killer := tmp_path / "killer.py").write_text(KILLER)
    dsh.patch(f"- insert: [{{id: killer, plugin: {killer}}}]")
    dsh.script(call("apply_patch", patch=f"*** Begin Patch\n{MANY}\n*** End Patch"), say("ok"))
    assert dsh.run("headless", "go").returncode == -9 and files()["moved"] == "two\n"
    if is_changed_since:
        dsh.file("b", "mine\n")
        before = files()
    told = dsh.run("headless", "again", env=dsh.env | {"SPARED": "1"}).stderr
    assert files() == before and not any((dsh.home / "unfinished-patches").iterdir())
    assert ("could not be taken back" if is_changed_since else "has been taken back") in told


DIES_AT_THE_REMOVAL = """
import os, signal
from dsh_plugins.tools.editing import journal

def apply(ctx):
    remove = journal.Steps.remove

    async def remove_some_and_die(steps, *paths):
        await remove(steps, *paths[: int(os.environ["REMOVED"])])
        os.kill(os.getpid(), signal.SIGKILL)

    if "REMOVED" in os.environ:
        journal.Steps.remove = remove_some_and_die
"""


@pytest.mark.parametrize("removed", "012")
def test_a_patch_that_only_had_files_left_to_delete_is_finished(dsh, tmp_path, removed):
    for name in "abcd":
        dsh.file(name, "one\n")
    (killer := tmp_path / "killer.py").write_text(DIES_AT_THE_REMOVAL)
    dsh.patch(f"- insert: [{{id: killer, plugin: {killer}}}]")
    dsh.script(call("apply_patch", patch=f"*** Begin Patch\n{MANY}\n*** End Patch"), say("ok"))
    assert dsh.run("headless", "go", env=dsh.env | {"REMOVED": removed}).returncode == -9
    assert "patch" not in dsh.run("headless", "again").stderr
    files = {path.name: path.read_text() for path in dsh.workspace.iterdir()}
    assert files == {"moved": "two\n", "b": "two\n", "new": "x\n"}


@pytest.mark.parametrize(
    ("hunk", "expected"),
    [
        (" f {\n+    b\n \ta", "f {\n\tb\n\ta\n}"),
        ("-\ta\n+    if b {\n+        c\n+    }", "f {\n\tif b {\n\t\tc\n\t}\n}"),
        (" \ta\n+\tb(c,\n+    d)", "f {\n\ta\n\tb(c,\n    d)\n}"),
    ],
)
def test_added_lines_get_the_files_tabs(hunk, expected):
    assert applied("f {\n\ta\n}", hunk) == expected


def test_the_model_is_told_that_lines_without_context_were_appended():
    after = patched(b"a\n", [patches.Hunk([], [], ["b"])])
    assert after.data == b"a\nb\n" and "end of the file" in after.notes[0]
