import json

import pytest

from dsh_plugins.testing.model_server import call, say


@pytest.fixture
def tasks(dsh):
    """Writes a task file. The model runs a task's text after `run:` in bash, and then ends."""

    def obey(request):
        if results := request.tool_results():
            return say(results[-1], usage=(1000, 10, 500))
        texts = [str(message["content"]) for message in request.json["messages"]]
        reply = call("bash", command=next(t for t in texts if "run:" in t).partition("run:")[2])
        reply.usage = (1000, 10, 0)
        return reply

    dsh.script(*[obey] * 500)

    def write(*commands, **fields):
        lines = [
            {"id": f"t{number}", "task": f"run:{command}", **fields}
            for number, command in enumerate(commands)
        ]
        return str(dsh.file("../tasks.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines)))

    return write


@pytest.fixture
def results(dsh):
    def read(name="tasks.results.jsonl"):
        path = dsh.user_home / name
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return sorted(map(json.loads, lines), key=lambda line: line["id"])

    return read
