"""The wait for the first request in a set-up like a heavy user's: loaded_start.py NAME=PATH...

The model is behind TLS and a connection with a delay. The home has 20 Claude Code plugins with 100
skills and three MCP servers, and the workspace is a repository of 100,000 files. NAME is `ours` or
`claude`. The first run of each harness is not counted, so what it remembers between runs helps it.
"""

import contextlib
import json
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import trustme

from dsh_plugins.testing.model_server import ScriptedModel, say
from harnesses import HARNESSES, environment, parse_programs, put
from race import fresh_checkout

ROUND_TRIP_SECONDS = 0.04
RUNS = 7
SERVER = """
from mcp.server import MCPServer
server = MCPServer("sample")
for n in range(10):
    server.tool(name=f"lookup_{n}", description="Look up a record by its id.")(lambda id: id)
server.run()
"""


def install_plugins(home: Path) -> dict[str, bool]:
    market, installs = home / "market", {}
    names = [f"plugin-{n}" for n in range(20)]
    for name in names:
        root = home / ".claude/plugins/cache/market" / name / "1.0.0"
        for folder in (root, market / name):
            put(folder / ".claude-plugin/plugin.json", json.dumps({"name": name}))
            for n in range(5):
                head = f"---\nname: skill-{n}\ndescription: Does chore {n} of {name}.\n---\n"
                put(folder / f"skills/skill-{n}/SKILL.md", head + "Take one step.\n" * 100)
        installs[f"{name}@market"] = [{"scope": "user", "installPath": str(root)}]
    listed = [{"name": name, "source": f"./{name}"} for name in names]
    catalog = {"name": "market", "owner": {"name": "A"}, "plugins": listed}
    put(market / ".claude-plugin/marketplace.json", json.dumps(catalog))
    source = {"source": "directory", "path": str(market)}
    known = {
        "source": source,
        "installLocation": str(market),
        "lastUpdated": "2026-01-01T00:00:00Z",
    }
    put(home / ".claude/plugins/known_marketplaces.json", json.dumps({"market": known}))
    installed = {"version": 2, "plugins": installs}
    put(home / ".claude/plugins/installed_plugins.json", json.dumps(installed))
    return dict.fromkeys(installs, True)


def add_servers(home: Path) -> None:
    entry = {"command": sys.executable, "args": [str(put(home / "server.py", SERVER))]}
    servers = json.dumps({"mcpServers": {f"server{n}": entry for n in range(3)}})
    put(home / ".dsh/mcp.json", servers)
    put(home / ".claude.json", servers)


@contextlib.contextmanager
def distant(url: str, authority: trustme.CA):
    """Serve `url` over TLS. The connection, the handshake and each request cost one round trip."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    listener = socket.create_server(("127.0.0.1", 0))

    def forward(source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                target.sendall(data)

    def serve(client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            time.sleep(2 * ROUND_TRIP_SECONDS)
            secure = context.wrap_socket(client, server_side=True)
            model = socket.create_connection(("127.0.0.1", int(url.split(":")[2].split("/")[0])))
            first = secure.recv(1 << 20)
            time.sleep(ROUND_TRIP_SECONDS / 2)
            model.sendall(first)
            threading.Thread(target=forward, args=(model, secure), daemon=True).start()
            forward(secure, model)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"


def run_once(name: str, program: str, home: Path, plugins: dict, authority: trustme.CA) -> tuple:
    # The second reply is for a run that learns of new MCP tools after its first.
    with ScriptedModel([say("Done.")] * 2) as model, distant(model.url, authority) as url:
        bundle = Path(ssl.get_default_verify_paths().cafile).read_bytes()
        bundle = put(home / "bundle.pem", bundle + authority.cert_pem.bytes())
        extra = put(home / "extra.pem", authority.cert_pem.bytes())
        variables = environment(home, url)
        variables |= {"SSL_CERT_FILE": str(bundle), "NODE_EXTRA_CA_CERTS": str(extra)}
        command = [program, *HARNESSES[name].arguments(home, url, False), "Say that you are done."]
        path = home / ".claude/settings.json"
        settings = json.loads(path.read_text()) if path.exists() else {}
        put(path, json.dumps(settings | {"enabledPlugins": plugins}))
        started = time.perf_counter()
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
        subprocess.run(command, cwd=home / "workspace", env=variables, timeout=120, **options)
        wall = time.perf_counter() - started
    first = model.requests[0]
    told = b"plugin-19:skill-4" in first.body, b"server2" in first.body
    return first.received - started, wall, first.size / 1000, told


def main() -> None:
    authority = trustme.CA()
    with tempfile.TemporaryDirectory(prefix="loaded-", dir="/var/tmp") as scratch:
        home = Path(scratch)
        fresh_checkout(home)
        plugins = install_plugins(home)
        add_servers(home)
        for name, program in parse_programs(sys.argv[1:]).items():
            runs = [run_once(name, program, home, plugins, authority) for _ in range(RUNS + 1)]
            first, wall, size = (statistics.median(r[n] for r in runs[1:]) for n in range(3))
            print(
                f"{name}: first request after {first:.2f} s ({runs[0][0]:.2f} s in the first run),"
                f" done after {wall:.2f} s, {size:.0f} KB; names the skills, servers: {runs[-1][3]}"
            )


if __name__ == "__main__":
    main()
