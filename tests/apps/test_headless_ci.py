import json
import re
import signal
import subprocess

import pytest
import yaml
from markdown_it import MarkdownIt

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.apps.attachments import file_block
from dsh_plugins.testing import call, fail, say
from support import ROOT, need, wait_until


def lines_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_json_lines(dsh):
    dsh.script(
        call("write", file_path="a.txt", content="x"),
        call("bash", command="seq 5000; touch b.txt; exit 1"),
        call("write", file_path="../outside", content="x"),
        say("one\u2028two"),
    )
    done = dsh.run("headless", "--json", "Work")
    first, *middle, final = lines_of(done)
    assert (done.returncode, done.stderr) == (0, "")
    assert first == {"type": "session", "sessionId": final["sessionId"], "cwd": str(dsh.workspace)}
    step = ["step_start", "tool_call", "tool_result", "step_end"]
    kinds = ["turn_start", *step * 3, "step_start", "text", "step_end", "turn_end"]
    assert [line.get("phase", line["type"]) for line in middle] == kinds
    assert middle[2]["input"] == {"file_path": "a.txt", "content": "x"}
    results = [(r["status"], "truncated" in r) for r in middle if r["type"] == "tool_result"]
    assert results == [("completed", False), ("completed", True), ("error", False)]
    totals = [line["usage"]["totalTokens"] for line in middle if line.get("phase") == "step_end"]
    assert final["usage"]["totalTokens"] == sum(totals) and final["cost"] > 0
    assert (final["type"], final["text"], final["outcome"]) == (
        "final",
        "one\u2028two",
        "completed",
    )
    assert final["changedFiles"] == ["a.txt", "b.txt"]
    assert [denied["input"]["file_path"] for denied in final["deniedCalls"]] == ["../outside"]


def test_json_ends_well_after_a_failure(dsh):
    dsh.script(fail(401))
    done = dsh.run("headless", "--json", "Work")
    assert (done.returncode, lines_of(done)[-1]["error"]["code"]) == (1, "AUTH")
    done = dsh.run("headless", "--json", "--session-id", "absent", "Work")
    assert (done.returncode, [line["type"] for line in lines_of(done)]) == (1, ["error"])


def test_json_ends_well_after_a_signal(dsh):
    dsh.script(call("bash", command="touch started; sleep 600"))
    with dsh.start("headless", "--json", "Work") as process:
        wait_until((dsh.workspace / "started").exists)
        process.send_signal(signal.SIGTERM)
        final = json.loads(process.communicate()[0].splitlines()[-1])
    assert (process.returncode, final["outcome"]) == (143, "aborted")


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_no_traceback(dsh, flags):
    dsh.script(call("bash", command="until [ -e go ]; do sleep 0.01; done"), say("done"))
    with dsh.start("headless", *flags, "Work") as process:
        wait_until(lambda: dsh.requests)
        process.stdout.close()
        dsh.file("go", "")
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_verified_value_alone_on_stdout(dsh):
    dsh.file("schema.json", '{"type": "array"}')
    dsh.script(call("structured_output", value=[1]))
    done = dsh.run("headless", "--verify", "true", "--output-schema", "schema.json", "Work")
    assert (done.returncode, done.stdout, done.stderr) == (0, "[1]\n", "")


def test_exit_3_and_a_job_summary_in_which_text_stays_text(dsh):
    page = dsh.file("../summary.md", "Earlier.")
    dsh.env["GITHUB_STEP_SUMMARY"] = str(page)
    dsh.script(*[say("```\n![x](https://example.com/x.png) <img src=x>")] * 2)
    flags = ["--verify", "echo '# broken'; false", "--verify-attempts", "2", "--progress"]
    done = dsh.run("headless", *flags, "Work")
    assert done.returncode == 3 and "verify: failed" in done.stderr and "# broken" in done.stderr
    html = MarkdownIt().enable("table").render(page.read_text())
    assert "<p>Earlier.</p>\n<h2>dsh: unverified</h2>" in html and "<td>failed</td>" in html
    assert "<img" not in html and "<h1" not in html


def test_a_task_with_input_and_files(dsh):
    dsh.file("notes.txt", "\ufeffthe notes")
    dsh.script(say("done"))
    dsh.run("headless", "--attach", "notes.txt", "Explain", "-", input="the log")
    text = dsh.requests[0].json["messages"][-1]["content"]
    assert text == 'Explain\n\nthe log\n\n<file path="notes.txt">\nthe notes\n</file>'


def test_input_and_files_as_powershell_writes_them_and_input_that_is_no_text(dsh):
    file = dsh.file("notes.txt", "é".encode("utf-16"))
    dsh.script(say("done"))
    with file.open() as input:
        dsh.run("headless", "--attach", "notes.txt", "-", "Explain", stdin=input, input=None)
    text = dsh.requests[0].json["messages"][-1]["content"]
    assert text == 'Explain\n\né\n\n<file path="notes.txt">\né\n</file>'
    done = dsh.run("headless", input="PK\0\0")
    assert done.returncode == 2 and "is not UTF-8 text" in done.stderr


def test_a_slash_command_is_one_only_as_an_argument(dsh):
    dsh.file(dsh.home / "commands/review.md", "Review $ARGUMENTS")
    dsh.script(say("reviewed"), say("read"))
    assert dsh.run("headless", "/review a.py").stdout == "reviewed\n"
    assert dsh.run("headless", "-", input="/review a.py").stdout == "read\n"
    tasks = [request.json["messages"][-1]["content"] for request in dsh.requests]
    assert tasks == ["Review a.py", "/review a.py"]
    assert "/review" in dsh.run("headless", "/help").stdout
    assert dsh.run("headless", "/reveiw").returncode == 2


def test_a_slash_command_stays_one_with_input_and_files(dsh):
    dsh.file("notes.txt", "my notes")
    dsh.script(call("write", file_path="a", content="1"), say("a plan"))
    done = dsh.run("headless", "/plan Fix this", "--attach", "notes.txt", input="the log")
    assert (done.returncode, done.stdout) == (0, "a plan\n") and not (dsh.workspace / "a").exists()
    assert all(part in dsh.requests[0].body for part in (b"Fix this", b"my notes", b"the log"))
    dsh.script(say("tried"))
    done = dsh.run("headless", "/goal Ship --rounds 1 --check false", input="\n|| true")
    assert done.returncode == 4 and b"|| true" in dsh.requests[-1].body
    assert "input was not used" in dsh.run("headless", "/plan", input="the task").stderr


async def test_a_file_that_is_neither_text_nor_image_is_refused():
    with pytest.raises(ConfigError, match="Name it in the task"):
        await file_block("a.zip", b"PK\0\0")


def test_an_image_goes_only_to_a_model_that_can_see(dsh):
    dsh.file("shot.JPG", b"GIF89a\1\0\1\0\0\0\0;")
    models = "[{id: blind, input: [text]}, {id: seeing, input: [text, image]}]"
    provider = f"{{api: openai-completions, baseURL: '{dsh.model.url}', models: {models}}}"
    dsh.file(dsh.home / "settings.yaml", f"llm-pi-ai: {{providers: {{own: {provider}}}}}")
    dsh.script(say("a dot"))
    blind, seeing = (
        dsh.run("headless", "--model", model, "--attach", "shot.JPG", "What is it?")
        for model in ("own/blind", "own/seeing")
    )
    assert blind.returncode == 2 and "takes no images" in blind.stderr
    assert seeing.stdout == "a dot\n" and b"data:image/gif;base64," in dsh.requests[0].body


@pytest.mark.slow
def test_the_recipes(dsh):
    github, gitlab = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    subprocess.run([need("actionlint"), dsh.file("workflow.yml", github)], check=True)
    usage = dsh.run("headless", "--help").stdout
    scripts = [step.get("run", "") for step in yaml.safe_load(github)["jobs"]["repair"]["steps"]]
    for script in [*scripts, *yaml.safe_load(gitlab)["review"]["script"]]:
        flags = re.findall(r"--[a-z-]+", script.partition("dsh headless")[2])
        assert [flag for flag in flags if flag not in usage] == []


def test_no_key_comes_out_of_a_failed_check(dsh):
    key = dsh.env["DEEPSEEK_API_KEY"]
    dsh.file("config", key)
    dsh.script(*[say("done")] * 3)
    done = dsh.run("headless", "--json", "--verify", "cat config; false", "go")
    assert done.returncode == 3
    assert key not in done.stdout + done.stderr + dsh.logs[-1].read_text()


def test_a_run_without_a_turn_leaves_no_session_to_continue(dsh):
    assert dsh.run("headless", "/help").returncode == 0 and not dsh.logs
