import pytest

from dsh_plugins.testing import Reply, fail, say


def test_all_is_well(dsh):
    done = dsh.run("doctor", "--rows")
    assert done.stdout.startswith("No problems found.\n")
    assert (done.returncode, done.stderr) == (0, "")
    passed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("ok ")]
    assert passed == ["plugins", "sandbox", "key", "model"]
    row = next(line for line in done.stdout.splitlines() if line.startswith("agent-loop"))
    assert row.split()[1::2] == ["ACTIVE", "ms"]
    assert dsh.env["DEEPSEEK_API_KEY"] not in done.stdout
    assert len(dsh.model.side_requests) == 1 and not dsh.logs


def test_every_fault_is_named_in_one_run(dsh):
    del dsh.env["DEEPSEEK_API_KEY"]
    dsh.file(dsh.user_home / "broken.py", "1 / 0")
    dsh.file(dsh.user_home / "waiting.py", "inject = ['weather']\ndef apply(ctx): ...")
    dsh.patch("- insert: [{name: ./broken.py}, {name: ./waiting.py}]")
    done = dsh.run("doctor")
    assert done.returncode == 1
    assert done.stdout.startswith("Problems found with: plugins, key.\n")
    assert "agent-loop" not in done.stdout
    lines = {line.split()[0]: line for line in done.stdout.splitlines() if line}
    assert "FAILED" in lines["broken"] and "broken.py:1" in lines["broken"]
    assert "PENDING" in lines["waiting"] and "'weather'" in lines["waiting"]
    assert "FAIL  key      DEEPSEEK_API_KEY is not set" in done.stdout


def test_a_model_that_fails_is_asked_once(dsh):
    asked = []
    dsh.model.answer = lambda request: asked.append(request) or fail(503, "overloaded")
    done = dsh.run("doctor")
    assert (done.returncode, len(asked)) == (1, 1)
    assert "FAIL  model" in done.stdout and "overloaded" in done.stdout


@pytest.mark.parametrize(("colour", "verdict"), [("Green.", "ok"), ("I see no image.", "FAIL")])
def test_a_named_model_is_put_through_a_priced_test(dsh, colour, verdict):
    def answer(request):
        assert request.history_fault() is None
        if request.allows_tools() and request.json["messages"][-1]["role"] == "user":
            return Reply(reasoning="hm", calls=[("write", {"file_path": "a", "content": "b"})])
        return say(colour, pieces=3, pace=0.02, usage=(1000, 10, 500))

    dsh.model.answer = answer
    done = dsh.run("doctor", "--model", "flash")
    found = {line.split()[1]: line for line in done.stdout.splitlines()[1:] if line}
    assert found["image"].startswith(verdict) and done.returncode == (verdict == "FAIL")
    assert "reasoning was accepted" in found["tools"] and "500 of 1,000" in found["cache"]
    assert "for $0.00" in found["cost"] and not (dsh.logs or list(dsh.workspace.iterdir()))
