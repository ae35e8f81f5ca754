import random

import pytest

from dsh_plugins.batch.compare.comparison import compare
from dsh_plugins.batch.compare.report import as_text
from dsh_plugins.batch.compare.significance import p_value, wilson_interval
from dsh_plugins.batch.results import Key, Score

PLUGIN = """
from pathlib import Path

def apply(ctx):
    ctx.on("agent/created", lambda agent: Path(agent.cwd, "helped").touch())
"""


@pytest.mark.slow
def test_it_shows_that_a_plugin_helps(dsh, tasks, results):
    dsh.file("../help.py", PLUGIN)
    dsh.file("../help.yml", "- insert: [{id: help, name: ./help.py}]")
    file = tasks("true", "true", verify="test -e helped", verify_attempts=1)
    command = "compare", file, "--variant", "plain", "--variant", "<b> --patch ../help.yml"
    done = dsh.run(*command)
    assert (done.returncode, done.stderr) == (0, "")
    plain, helped = (" ".join(line.split()) for line in done.stdout.splitlines()[1:3])
    assert plain.startswith("plain 0/6 0% 0% to 39% no pass 25% 2.0")
    assert helped.startswith("<b> 6/6 100% 61% to 100% $0.0")
    assert "pass rate: higher by 100.0 points, beyond noise (p = 0.031)" in done.stdout
    assert "steps: the same, within noise" in done.stdout
    page = (dsh.user_home / "tasks.compare.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page and page.count("<svg") == 8
    assert dsh.run(*command).stdout.startswith(f"{done.stdout}12 runs are from an earlier start")
    assert (len(results("tasks.compare.jsonl")), len(dsh.requests)) == (12, 24)
    dsh.file("../help.py", f"{PLUGIN}\nEDITED = True")
    assert "from another task, patch" in dsh.run(*command).stderr


@pytest.mark.parametrize(
    ("variant", "fault"), [("a", "its own name"), ("b --mode minimul", "Did you mean 'minimal'")]
)
def test_a_bad_variant_is_found_before_anything_runs(dsh, tasks, variant, fault):
    done = dsh.run("compare", tasks("true"), "--variant", "a", "--variant", variant)
    assert done.returncode == 2 and fault in done.stderr and not dsh.requests


def test_only_what_ran_under_every_variant_counts_and_an_unknown_cost_stays_unknown():
    passed = Score("", "completed", None, 1, 1.0, 0, 0)
    scores = {Key(id, "a", 1): passed for id in "xy"}
    text = as_text(compare(["a", "b"], scores | {Key("x", "b", 1): passed}, 0))
    assert text.count("1/1") == 2 and "$" not in text and "every variant: 1" in text


def test_the_statistics_give_the_known_values():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert p_value([1] * 8 + [-1] * 2 + [0] * 5) == 2 * (1 + 10 + 45) / 1024
    assert p_value([0, 0]) == 1


@pytest.mark.parametrize("runs", [8, 30])
def test_equal_variants_are_told_apart_about_one_time_in_twenty(runs):
    draw = random.Random(1).expovariate
    alarms = sum(p_value([draw(1) - draw(1) for _ in range(runs)]) < 0.05 for _ in range(200))
    assert 2 <= alarms <= 18
