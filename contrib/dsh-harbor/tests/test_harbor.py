"""Runs the real `harbor` command, which installs a wheel of this checkout for each trial."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harbor.models.trajectories import Trajectory

from dsh_plugins.testing.model_server import ScriptedModel, call, say

HERE = Path(__file__).parent
KEY = "sk-scripted-0123456789abcdef"
INSTRUCTION = "/help --me: write `hello` to $PWD/greeting, it's urgent"
SERVER = "setsid -f sh -c 'until test -e asked; do sleep 0.1; done; echo hello > greeting' >&- 2>&-"
CHECK = "touch /app/asked; sleep 3; cat /app/greeting | grep -c hello"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["uv", "build", "-q", "--wheel", "-o", folder, HERE.parents[2]], check=True)
    return next(folder.glob("*.whl"))


def run_trial(folder, wheel, replies, *flags, seconds=120):
    files = {
        "instruction.md": INSTRUCTION,
        "task.toml": f"[agent]\ntimeout_sec = {seconds}\n",
        "environment/Dockerfile": "FROM debian\n",
        "tests/test.sh": f"#!/bin/sh\n{CHECK} > /logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "task" / name).write_text(text)
    for reply in replies:
        reply.usage = (1000, 10, 400)
    command = [Path(sys.executable).with_name("harbor"), "run", "--path", "task", "--quiet"]
    command += ["--agent", "dsh_harbor:Dsh", "--model", "deepseek/deepseek-flash"]
    command += ["--env", "local_environment:Local", "--ak", f"source={wheel}", *flags]
    with ScriptedModel(replies) as model:
        env = {"DEEPSEEK_API_KEY": KEY, "DEEPSEEK_BASE_URL": model.url, "PYTHONPATH": str(HERE)}
        env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        env["LOCAL_CACHE"] = str(wheel.parent)
        subprocess.run(command, cwd=folder, env=os.environ | env, check=True)
    (result,) = folder.glob("jobs/*/*/result.json")
    return json.loads(result.read_text()), result.parent, model


def test_a_task_with_a_lasting_server_has_its_reward_trajectory_and_cost(tmp_path, wheel):
    replies = [call("subagent", prompt="Greet."), call("bash", command=f"{SERVER}; echo hello")]
    replies += [say("Greeted."), say("Done.")]
    options = ("--ak", "max_cost=1", "--ak", "disable_web_search=true")
    result, folder, model = run_trial(tmp_path, wheel, replies, *options)
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 1})
    assert model.requests[0].json["messages"][-1]["content"].endswith(INSTRUCTION)
    assert b"web_search" not in model.requests[0].body
    final = json.loads((folder / "agent/dsh.jsonl").read_text().splitlines()[-1])
    spent = result["agent_result"]
    assert (spent["n_input_tokens"], spent["n_cache_tokens"]) == (4000, 1600)
    assert spent["cost_usd"] == pytest.approx(final["cost"]) and final["cost"] > 0
    trajectory = Trajectory.model_validate_json((folder / "agent/trajectory.json").read_text())
    (child,) = trajectory.subagent_trajectories
    (command,) = (step for step in child.steps if step.tool_calls)
    assert command.observation.results[0].content.startswith("hello")
    (delegation,) = (step for step in trajectory.steps if step.tool_calls)
    assert delegation.observation.results[-1].subagent_trajectory_ref[0].trajectory_id
    assert trajectory.agent.version[0].isdigit() and trajectory.steps[-1].message == "Done."
    assert not any(KEY.encode() in p.read_bytes() for p in folder.rglob("*") if p.is_file())


def test_a_task_that_times_out_still_reports_what_it_spent(tmp_path, wheel):
    result, _, _ = run_trial(tmp_path, wheel, [call("bash", command="sleep 99")], seconds=20)
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["verifier_result"]["rewards"] == {"reward": 0}
    assert result["agent_result"]["n_input_tokens"] == 1000


def test_a_run_that_cannot_start_is_an_error_with_its_cause(tmp_path, wheel):
    result, _, _ = run_trial(tmp_path, wheel, [], "--ak", "flags=--no-such-flag")
    assert "unrecognized arguments" in result["exception_info"]["exception_message"]
