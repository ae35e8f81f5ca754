"""Loads each plugin that a marketplace holds in its own repository. Start this with run.sh.

Its hooks run, in a scratch home with loopback alone. Its MCP and language servers need the network
or other programs, so their entries are only checked. Each plugin's verdict is printed.
"""

import json
import os
import socket
from pathlib import Path

import pytest

from dsh_hookspecs import events
from dsh_plugins.bridges.setups import marketplaces
from dsh_plugins.testing import call, say
from support import git, unavailable

pytestmark = pytest.mark.live
ROOT = Path(os.environ.get("DSH_MARKETPLACE", "/nonexistent"))
CATALOG = ROOT / ".claude-plugin/marketplace.json"
ENTRIES = json.loads(CATALOG.read_text())["plugins"] if CATALOG.exists() else []


@pytest.mark.parametrize("name", [e["name"] for e in ENTRIES if isinstance(e["source"], str)])
async def test_a_plugin_loads(dsh, name, capsys):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        unavailable("a network with loopback alone")
    git(dsh.workspace, "init", "-q")
    git(dsh.workspace, "commit", "-q", "--allow-empty", "-m", "Start")
    dsh.patch("- {id: mcp, disabled: true}")
    async with dsh.boot(marketplaces) as ctx:
        marketplace = await ctx.marketplaces.add_source(str(ROOT))
        plugin = await ctx.marketplaces.fetch(f"{name}@{marketplace.name}")
        ctx.marketplaces.install(plugin.id, plugin.commit)
    (files,) = dsh.home.glob("marketplaces/plugins/*/*/files")
    dsh.script(call("bash", command="true"), call("write", file_path="a.py", content="a = 1\n"))
    dsh.script(*[say("ok")] * 3)
    async with dsh.agent() as agent:
        root = agent.ctx.root
        assert (await agent.run("Work.")).kind == "completed"
        own = {*root.skills.available(agent), *root.commands.available(agent)}
        expected = [*files.glob("skills/*/SKILL.md"), *files.glob("commands/*.md")]
        names = {path.parent.name if path.name == "SKILL.md" else path.stem for path in expected}
        assert len([each for each in own if ":" in each]) >= len(names)
        agents = [m.text for m in agent.session.history if m.source.startswith("fact:subagents")]
        assert "".join(agents).count("\n- ") == len([*files.glob("agents/*.md")])
        ended = [hook for event in agent.session.events if (hook := event.read(events.HookEnded))]
        assert [hook.failure for hook in ended if hook.failure not in ("", "cancelled")] == []
    assert "skipped" not in capsys.readouterr().err
    with capsys.disabled():
        print(
            f"\n{'partly' if plugin.problems else 'whole'}: {name} ({plugin.contents})",
            *plugin.problems,
        )
