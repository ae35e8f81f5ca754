"""The user sees what the agent is doing, and what it has done."""

import base64
import termios

import pytest

from dsh_plugins.testing import Reply, call, open_terminal, say
from support import git

pytestmark = pytest.mark.slow
WAIT = "until [ -e go ]; do sleep 0.05; done"


def todos(*states):
    steps = [{"content": f"Step {n}", "status": state} for n, state in enumerate(states)]
    return call("todo_write", todos=steps)


def test_a_turn_at_60_columns_from_live_output_to_the_diff_and_the_pager(dsh):
    dsh.file("a.txt", "old\n")
    dsh.file(".gitignore", "go\n")
    git(dsh.workspace, "init", "-b", "topic")
    dsh.patch("- {id: terminal-notifications, merge: {afterSeconds: 0, method: notification}}")
    dsh.script(
        todos("completed", "in_progress"),
        call("bash", command=f"seq -f 'row %g ' 200; {WAIT}; echo new > a.txt"),
        call("subagent", prompt="Write it.", description="Scribe"),
        call("write", file_path="b.txt", content="by the scribe\n"),
        say("written"),
        say("all **done**", reasoning="first\n" * 80 + "a deep thought"),
    )
    with open_terminal(dsh, "Go on", columns=60) as terminal:
        terminal.shows("row 200")
        terminal.shows("▸ Step 1")
        assert "(topic)" in terminal.text and "% context · $" in terminal.text
        dsh.file("go", "")
        terminal.shows("Changed 2 files")
        assert "M a.txt +1 -1" in terminal.text and "A b.txt +1" in terminal.text
        assert "row 7" not in terminal.text and "a deep thought" not in terminal.text
        terminal.type("/context\r/copy\r")
        terminal.shows("Results of bash")
        terminal.until(lambda: b"\x1b]52;c;" + base64.b64encode(b"all **done**") in terminal.raw)
        terminal.type("/diff\r")
        terminal.shows("+by the scribe")
        terminal.type("q")
        terminal.rests()
        terminal.type("\x0f")
        terminal.shows("a deep thought")
        terminal.type("/ROW 7\r")
        terminal.shows("ROW 7: 1/11")
        terminal.shows("row 6\n    row 7\n")
        terminal.type("q")
        terminal.rests()
        terminal.type("/exit\r")
        assert terminal.ends() == 0
    assert b"\x1b]9;dsh: all **done**\a" in terminal.raw


def test_each_subagent_has_a_line_and_a_transcript(dsh):
    children = [("subagent", {"prompt": f"Task {n}", "description": f"Scout {n}"}) for n in "AB"]

    def work(request):
        if b"Task A" in request.body:
            return call("subagent", prompt="Task C", description="Helper")
        return call("bash", command="sleep 600")

    dsh.script(Reply(calls=children), work, work, work)
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("Scout A: subagent Helper · $0.0")
        terminal.shows("\n    ▸ Helper: bash sleep 600 · $0.0")
        terminal.shows("Scout B: bash sleep 600 · $0.0")
        terminal.type("/agents\r")
        terminal.shows("Which subagent?")
        terminal.type("scb\r")
        terminal.shows("> Task B")
        terminal.shows("○ bash sleep 600")


def test_the_end_of_a_subagent_in_the_background_is_told(dsh):
    def child_or_parent(request):
        if b"Go on" in request.body:
            return say("noted")
        return say("found") if request.tool_results() else call("bash", command=command)

    command = f"{WAIT}; echo late > found.txt"
    start = call("subagent", prompt="Look.", description="Scout", run_in_background=True)
    dsh.script(start, *[child_or_parent] * 4)
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("Waiting for background work")
        dsh.file("go", "")
        terminal.shows("✓ Scout has answered · /agents agent-1")
        terminal.shows("A found.txt +1")  # it was written between two turns
        terminal.type("\x0f")
        terminal.shows("q closes")
        terminal.process.terminate()
        assert terminal.ends() == 143
        terminal.until(lambda: terminal.raw.count(b"\x1b[?1049l") == 1)
        assert termios.tcgetattr(terminal.their_fd)[3] & termios.ICANON


def test_jobs_are_shown_read_and_stopped_and_none_ends_without_a_word(dsh):
    jobs = [
        call("bash", command=f"echo {name}$((6*7)); sleep 600", run_in_background=True)
        for name in ("server", "watcher")
    ]
    dsh.script(*jobs, say("both run"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("both run")
        terminal.rests()
        terminal.shows("2 jobs")
        terminal.type("/jobs\r")
        terminal.shows("│ watcher42")
        terminal.type("\r")
        terminal.shows("Stop it")
        terminal.type("stop\r")
        terminal.shows("Stopped bash-2")
        terminal.shows("1 job ·")
        terminal.type("/jobs bash-1\r")
        terminal.shows("q closes")
        terminal.shows("server42")
        terminal.type("q")
        terminal.rests()
        terminal.type("/new\r")
        terminal.shows("Leaving this session stops: echo server")
        terminal.answer("n")
        terminal.rests()
        assert "1 job ·" in terminal.text
        terminal.type("/new\r")
        terminal.answer("y")
        terminal.shows("Stopped the job bash-1")
        terminal.shows("This is a new session.")


def test_a_running_command_goes_on_in_the_background_past_its_time_limit(dsh):
    command = f"echo before$((6*7)) ; {WAIT}; echo after$((6*7)); exit 3"
    dsh.script(
        call("bash", command="echo partial; sleep 600", timeout_ms=300),
        call("bash", command=command, timeout_ms=5000),
        call("bash", command="sleep 5; touch go"),
        call("job_output", job_id="bash-1", wait=True),
        say("finished"),
        say("noted"),
    )
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("before42")
        terminal.type("\x02")
        terminal.shows("1 job ·")
        terminal.shows("Ctrl-B moves it")
        terminal.shows("finished")
    timed_out, moved, _, rest = dsh.requests[4].tool_results()
    assert "partial" in timed_out and "timed out" in timed_out
    assert "before42" in moved and "job bash-1" in moved
    assert "after42" in rest and "exit code: 3" in rest


def test_a_subagents_command_moves_too_and_its_answer_waits_for_the_job(dsh):
    dsh.script(
        call("subagent", prompt="Look.", description="Scout"),
        call("bash", command=f"touch began; {WAIT}; echo late$((6*7))"),
        say("it is still running"),
        say("it has ended"),
        say("finished"),
    )
    with open_terminal(dsh, "Go on") as terminal:
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("\x02")
        terminal.shows("1 job ·")
        terminal.until(lambda: len(dsh.requests) == 3)
        dsh.file("go", "")
        terminal.shows("finished")
        terminal.type("\x02")
        terminal.shows("running no command")
    assert b"late42" in dsh.requests[3].body and "it has ended" in dsh.requests[4].tool_results()[0]


@pytest.mark.parametrize(
    ("mode", "step", "why"),
    [
        ("minimal", call("bash", command="touch began; sleep 600"), "its shell is kept"),
        ("ptc", call("run_code", code="await tools.bash(command='>began; sleep 600')"), "A script"),
    ],
)
def test_a_command_that_cannot_move_says_why(dsh, mode, step, why):
    dsh.script(step)
    with open_terminal(dsh, "Go on", "--mode", mode) as terminal:
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("\x02")
        terminal.shows(why)


def test_a_turn_that_a_job_starts_says_why_and_checkpoints_may_be_off(dsh):
    dsh.patch("- {id: checkpoints, disabled: true}")
    job = call("bash", command=WAIT, description="Waiter", run_in_background=True)
    dsh.script(job, say("started"), say("noted"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("started")
        dsh.file("go", "")
        terminal.shows("noted")
        assert "Job bash-1 (Waiter) has completed" in terminal.text
        assert "'checkpoints'" not in terminal.text


PLUGIN = """
from dsh_hookspecs.terminal import Option
inject = ["terminal"]

def apply(ctx):
    terminal = ctx.terminal
    async def pick(agent):
        trees = [Option("oak"), Option("elm")]
        terminal.insert(trees[await terminal.choose("Tree?", trees)].label)
    terminal.status_item("cost", lambda agent: [("no such style", "free\\x1b[2J")])
    terminal.panel("mine", lambda agent: ["my panel"])
    terminal.panel("broken", lambda agent: 1 / 0)
    terminal.call_view("mine", lambda call, whole: ["my view"] if call.name == "glob" else None)
    terminal.key("f2", pick, "Plant a tree")
"""


def test_a_plugin_adds_and_replaces_parts_and_takes_them_along_when_it_goes(dsh):
    plugin = dsh.file(dsh.user_home / "mine.py", PLUGIN)
    dsh.patch("- insert: [{name: ./mine.py}]")
    dsh.script(call("glob", pattern="*"), say("finished"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("finished")
        terminal.shows("my panel")
        assert "my view" in terminal.text and "ZeroDivisionError" in terminal.text
        assert "· free" in terminal.text and "$0." not in terminal.text
        terminal.type("/keys\r\x1bOQ")
        terminal.shows("Plant a tree")
        terminal.shows("Tree?")
        terminal.type("el\r")
        terminal.shows("> elm")
        plugin.write_text(PLUGIN.replace('"f2"', '"control+x"'))
        terminal.shows("'control+x'. Write them as")
        plugin.write_text("def apply(ctx): pass")
        terminal.until(lambda: "my panel" not in terminal.text and "$0." in terminal.text)
    assert b"\x1b[2J" not in terminal.raw
