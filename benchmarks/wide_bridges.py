"""Set-ups of Claude Code and Codex, marketplaces and rules about files, on wide inputs.

python benchmarks/wide_bridges.py
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from dsh_plugins.testing import Harness, call, say
from growth import FACTOR, report, seconds

Times = dict[str, float]


def command(dsh: Harness, *arguments: str) -> float:
    def run() -> None:
        done = dsh.run(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr

    return seconds(run, runs=1)


def turn(dsh: Harness, commands: int = 0) -> float:
    dsh.script(*(call("bash", command=f"cat {n}.txt; true") for n in range(commands)), say("ok"))
    return command(dsh, "headless", "Work.")


def rules(dsh: Harness, count: int) -> Times:
    deny = [rule for n in range(count // 4) for rule in (f"Read(*.k{n})", f"Bash(tool{n} *)")]
    allow = [f"Bash(make t{n})" for n in range(count // 2)]
    dsh.file(
        "../.claude/settings.json", json.dumps({"permissions": {"deny": deny, "allow": allow}})
    )
    lines = (f'prefix_rule(["run{n}"], "prompt")\n' for n in range(count // 4))
    dsh.file("../.codex/rules/default.rules", "".join(lines))
    return {
        "a run with 10 commands": turn(dsh, 10),
        "`dsh import --yes`": command(dsh, "import", "--yes"),
        "`dsh doctor`": command(dsh, "doctor", "--offline"),
    }


def denied_files(dsh: Harness, count: int) -> Times:
    dsh.settings("permission: {deny: ['read(*.pem)', 'read(secrets/**)', 'edit(*.lock)']}")
    for n in range(count):
        dsh.file(f"src/{n // 500}/{n // 10}/{n}.{'pem' if n % 100 == 0 else 'py'}", "")
    return {"a run with 10 commands, under rules about files": turn(dsh, 10)}


def marketplace(dsh: Harness, count: int) -> Times:
    entries = [{"name": f"p{n}", "source": f"./p{n}"} for n in range(count)]
    catalog = json.dumps({"name": "shop", "plugins": entries})
    folder = dsh.file("../shop/.claude-plugin/marketplace.json", catalog).parents[1]
    for n in range(count * 5):
        dsh.file(folder / f"p{n // 5}/skills/s{n}/SKILL.md", "---\ndescription: Helps.\n---\nGo.")
    return {
        "`dsh plugin marketplace add`": command(dsh, "plugin", "marketplace", "add", str(folder)),
        "`dsh plugin add`": command(
            dsh, "plugin", "add", "-y", *(f"p{n}@shop" for n in range(count))
        ),
        "`dsh plugin list`": command(dsh, "plugin", "list"),
        "`dsh plugin update`": command(dsh, "plugin", "update"),
        "a run": turn(dsh),
    }


def conversation(dsh: Harness, count: int) -> Times:
    rows = (
        {"uuid": str(n), "parentUuid": str(n - 1), "type": ("user", "assistant")[n % 2]}
        | {"message": {"content": "Some words. " * 40}}
        for n in range(count)
    )
    path = dsh.file("../old.jsonl", "\n".join(map(json.dumps, rows)))
    return {"`dsh session import`": command(dsh, "session", "import", str(path))}


def servers(dsh: Harness, count: int) -> Times:
    entries = {f"s{n}": {"command": "true", "args": [str(n)]} for n in range(count)}
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": entries}))
    return {
        "`dsh mcp add`": command(dsh, "mcp", "add", "more", "--", "true"),
        "`dsh mcp list --offline`": command(dsh, "mcp", "list", "--offline"),
    }


def measure(job: Callable[[Harness, int], Times], unit: str, usual: int) -> None:
    def at(size: int) -> Times:
        with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
            command(dsh, "headless", "--dump-config")  # fills the cache of bundles
            return job(dsh, size)

    small, large = at(usual), at(usual * FACTOR)
    for what in small:
        report(what, unit, usual, small[what], large[what])


if __name__ == "__main__":
    measure(rules, "imported rules", 200)
    measure(denied_files, "files", 2000)
    measure(marketplace, "plugins of a marketplace", 4)
    measure(conversation, "messages", 1000)
    measure(servers, "MCP servers", 5)
