"""The tools, MCP and hooks on a usual input and ten times as much: `python wide_tools.py`."""

import contextlib
import json
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pypdf
import trio

from dsh_plugins.testing import execute, say
from dsh_plugins.testing.harness import Harness
from growth import compare
from sessions import write_turn

MCP_SERVER = """
import json, sys
schema = {"type": "object", "properties": {"text": {"type": "string"}}}
tools = [{"name": f"t{n}", "inputSchema": schema} for n in range(int(sys.argv[1]))]
reply = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": tools}
reply["content"] = [{"type": "text", "text": "x" * int(sys.argv[2])}]
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"id": message["id"], "result": reply}), flush=True)
"""
SOURCE_LINE = "    value_{0} = compute({0})"
ROWS = []


def row(what, unit, usual):
    """Its function sets a scene of some size, and returns the seconds of the job in it."""

    def register(scene):
        ROWS.append((what, unit, usual, scene))
        return scene

    return register


def source(dsh, lines, end="\n"):
    dsh.file("a.py", "".join(SOURCE_LINE.format(n) + end for n in range(lines)))


def repository(dsh, files):
    for number in range(files):
        dsh.file(f"src/{number // 100}/{number}.py", SOURCE_LINE.format(number))


def mcp_server(dsh, tools, result_bytes):
    entry = {"command": sys.executable, "args": ["-Sc", MCP_SERVER, tools, result_bytes]}
    dsh.file(dsh.home / "mcp.json", json.dumps({"mcpServers": {"wide": entry}}))


def hooks(dsh, count, matcher):
    handlers = [{"command": f"true {number}"} for number in range(count)]
    table = {"PreToolUse": [{"matcher": matcher, "hooks": handlers}]}
    dsh.file(dsh.home / "hooks.json", json.dumps({"hooks": table}))


@contextlib.contextmanager
def serving(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def timed(agent, tool, *, fails=False, **arguments):
    began = time.perf_counter()
    result = await execute(agent, tool, **arguments)
    assert bool(result.error) == fails, result.text
    return time.perf_counter() - began


async def once(dsh, tool, *, first=("bash", {"command": "true"}), **arguments):
    """One call, after another that warms the agent up."""
    async with dsh.agent() as agent:
        await timed(agent, first[0], **first[1])
        return await timed(agent, tool, **arguments)


READ = "read", {"file_path": "a.py"}


@row("`read`, the last line", "lines", 50_000)
async def read(dsh, size):
    source(dsh, size)
    return await once(dsh, "read", file_path="a.py", offset=size)


@row("`edit`, one place", "lines", 20_000)
async def edit(dsh, size):
    source(dsh, size)
    return await once(dsh, "edit", first=READ, file_path="a.py", old_string="(7)", new_string="()")


@row("`edit`, every line of a CRLF file", "lines", 20_000)
async def edit_all(dsh, size):
    source(dsh, size, "\r\n")
    change = {"old_string": " = ", "new_string": " =\n", "replace_all": True}
    return await once(dsh, "edit", first=READ, file_path="a.py", **change)


@row("`write`, every second line changed", "lines", 1000)
async def write(dsh, size):
    source(dsh, size)
    content = "".join(f"{SOURCE_LINE.format(n if n % 2 else -n)}\n" for n in range(size))
    return await once(dsh, "write", first=READ, file_path="a.py", content=content)


@row("`edit`, a loose match", "lines", 20_000)
async def loose_edit(dsh, size):
    source(dsh, size)
    change = {"old_string": f"\tvalue_{size - 1} = compute(", "new_string": "\tlast = compute("}
    return await once(dsh, "edit", first=READ, file_path="a.py", **change)


@row("`edit`, several in one call", "edits", 20)
async def several_edits(dsh, size):
    source(dsh, 2000)
    edits = [{"old_string": f"({n})", "new_string": f"(-{n})"} for n in range(size)]
    return await once(dsh, "edit", first=READ, file_path="a.py", edits=edits)


def patch_for(dsh, files):
    repository(dsh, files)
    changes = (
        f"*** Update File: src/{n // 100}/{n}.py\n-{SOURCE_LINE.format(n)}\n+pass\n"
        for n in range(files)
    )
    return f"*** Begin Patch\n{''.join(changes)}*** End Patch"


@row("`apply_patch`", "files", 10)
async def apply_patch(dsh, size):
    return await once(dsh, "apply_patch", patch=patch_for(dsh, size))


@row("`apply_patch`, typed among commands", "files", 10)
async def typed_patch(dsh, size):
    command = f"mkdir new && apply_patch <<'EOF'\n{patch_for(dsh, size)}\nEOF\nls"
    return await once(dsh, "bash", command=command)


@row("`apply_patch`, one file", "hunks", 50)
async def hunks(dsh, size):
    source(dsh, size * 40)
    changes = "".join(f"@@\n-{SOURCE_LINE.format(n * 40)}\n+    pass\n" for n in range(size))
    patch = f"*** Begin Patch\n*** Update File: a.py\n{changes}*** End Patch"
    return await once(dsh, "apply_patch", first=READ, patch=patch)


@row("`read` and `edit`, a notebook", "cells", 200)
async def notebook(dsh, size):
    output = {"output_type": "stream", "name": "stdout", "text": ["a line of output\n"] * 30}
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "outputs": [output]}
    cells = [cell | {"source": [f"print({n})"]} for n in range(size)]
    dsh.file("a.ipynb", json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1))
    seconds = await once(dsh, "read", file_path="a.ipynb")
    return seconds + await once(dsh, "edit", file_path="a.ipynb", old_string="(7)", new_string="()")


@row("`read`, the last page of a PDF", "pages", 20)
async def pdf(dsh, size):
    writer = pypdf.PdfWriter()
    for _ in range(size):
        writer.add_blank_page(600, 800)
    writer.write(dsh.workspace / "a.pdf")
    return await once(dsh, "read", file_path="a.pdf", offset=2 * size)


@row("`read`, a mistyped path", "files", 1000)
async def mistyped_path(dsh, size):
    repository(dsh, size)
    return await once(dsh, "read", fails=True, file_path="src/1/177.pyy")


@row("`bash`, a progress bar in colour", "frames", 20_000)
async def progress_bar(dsh, size):
    return await once(dsh, "bash", command=rf"printf '\033[32m%d\033[0m done\r' $(seq {size})")


@row("a turn with a call written as text", "kB", 50)
async def text_call(dsh, size):
    arguments = {"file_path": "a.txt", "content": "a line < b\n" * (size * 90)}
    markup = f"<tool_call>{json.dumps({'name': 'write', 'arguments': arguments})}</tool_call>"
    dsh.script(say("ok"), say(markup, pieces=size * 50), say("ok"))
    async with dsh.agent() as agent:
        await agent.run("Warm up.")
        began = time.perf_counter()
        await agent.run("Work.")
        assert (dsh.workspace / "a.txt").exists()
        return time.perf_counter() - began


@row("`dsh models`, with the prices saved", "models of your own", 50)
async def models(dsh, size):
    own = {"baseURL": "http://127.0.0.1/v1", "models": [f"m{n}" for n in range(size)]}
    dsh.settings(json.dumps({"llm-pi-ai": {"providers": {"own": own}}}))
    dsh.run("models")
    began = time.perf_counter()
    assert dsh.run("models").returncode == 0
    return time.perf_counter() - began


@row("`str_replace_editor`, insert at the end", "lines", 20_000)
async def insert(dsh, size):
    source(dsh, size)
    dsh.patch("- insert: [{id: editor, name: tool-str-replace-editor}]")
    change = {"command": "insert", "insert_line": size, "new_str": "end"}
    return await once(dsh, "str_replace_editor", first=READ, path="a.py", **change)


@row("`glob` and `grep`, all match", "files", 1000)
async def search(dsh, size):
    repository(dsh, size)
    return await once(dsh, "glob", pattern="*.py") + await once(dsh, "grep", pattern="compute")


@row("`bash`", "MB of output", 10)
async def bash(dsh, size):
    return await once(dsh, "bash", command=f"yes | head -c {size}000000")


@row("persistent `bash`", "MB of output", 10)
async def persistent_bash(dsh, size):
    dsh.patch("- {id: tool-bash, disabled: true}")
    dsh.patch("- insert: [{id: lasting, name: tool-bash-persistent}]")
    return await bash(dsh, size)


@row("jobs: start, wait and list", "jobs", 10)
async def jobs(dsh, size):
    async with dsh.agent() as agent:
        seconds = 0
        for number in range(1, size + 1):
            seconds += await timed(agent, "bash", command="sleep 0.005", run_in_background=True)
            seconds += await timed(agent, "job_output", job_id=f"bash-{number}", wait=True)
        return seconds + await timed(agent, "job_list")


@row("`terminal_send`", "lines of output", 1000)
async def terminal(dsh, size):
    dsh.patch("- {id: tool-terminal, disabled: false}")
    command = f"seq -f 'line %g of what a build prints' {size}"
    return await once(
        dsh, "terminal_send", first=("terminal_open", {}), sessionId="pty-1", text=command
    )


@row("`todo_write`", "items", 100)
async def todos(dsh, size):
    items = [{"content": f"Step {number}", "status": "pending"} for number in range(size)]
    return await once(dsh, "todo_write", todos=items)


@row("`web_fetch`", "list items with a link", 1000)
async def web_fetch(dsh, size):
    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            items = b'<li>See <a href="/next">the next page</a>.' * int(self.path[1:])
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n<ol>" + items)

    dsh.patch("- {id: tool-web, config: {allowNetworks: [127.0.0.1/32]}}")
    with serving(Site) as root:
        first = "web_fetch", {"url": f"{root}/1"}
        return await once(dsh, "web_fetch", first=first, url=f"{root}/{size}")


@row("MCP: a start, a turn and 20 calls", "tools", 100)
async def mcp_tools(dsh, size):
    mcp_server(dsh, size, 10)
    dsh.script(say("ok"), say("ok"))  # a slow start of the server takes a second request
    async with dsh.agent() as agent:
        began = time.perf_counter()
        await agent.run("Work.")
        for _ in range(20):
            await timed(agent, "mcp__wide__t0")
        return time.perf_counter() - began


@row("MCP: one result", "kB", 1000)
async def mcp_result(dsh, size):
    mcp_server(dsh, 1, size * 1000)
    dsh.script(say("ok"), say("ok"))  # a slow start of the server takes a second request
    async with dsh.agent() as agent:
        await agent.run("Work.")
        return await timed(agent, "mcp__wide__t0")


@row("hooks that run before a call", "hooks", 20)
async def matching_hooks(dsh, size):
    hooks(dsh, size, "Bash")
    return await once(dsh, "bash", command="true")


@row("hooks that do not match: a start and a call", "hooks", 100)
async def idle_hooks(dsh, size):
    hooks(dsh, size, "Edit|Write")
    began = time.perf_counter()
    await once(dsh, "bash", command="true")
    return time.perf_counter() - began


@row("`dsh hooks list` and `test`", "hooks", 20)
async def hooks_command(dsh, size):
    hooks(dsh, size, "Bash")
    began = time.perf_counter()
    for arguments in (["list"], ["test", "PreToolUse", "Bash"]):
        done = dsh.run("hooks", *arguments)
        assert done.returncode == 0, done.stderr
    return time.perf_counter() - began


@row("`read_image`", "kB", 300)
async def read_image(dsh, size):
    header = b"GIF89a\x40\0\x40\0\0\0\0"
    dsh.file("a.gif", header.ljust(size * 1000, b"\0") + b";")
    return await once(dsh, "read_image", file_path="a.gif")


@row("`lsp`, a hover, jedi's own work included", "lines", 200)
async def lsp(dsh, size):
    dsh.file("a.py", "".join(f"value_{n} = {n}\n" for n in range(size)))
    program = Path(sys.executable).with_name("jedi-language-server")
    jedi = f"{{command: {program}, extensionToLanguage: {{.py: python}}}}"
    dsh.patch(f"- {{id: tool-lsp, disabled: false, config: {{servers: {{jedi: {jedi}}}}}}}")
    place = {"operation": "hover", "file_path": "a.py", "character": 1}
    return await once(dsh, "lsp", first=("lsp", place | {"line": 1}), line=size, **place)


@row("`web_search`", "results", 100)
async def web_search(dsh, size):
    class Engine(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            hits = [
                {"url": f"https://{n}.test", "highlights": ["found " * 50]} for n in range(size)
            ]
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"results": hits}).encode())

    dsh.env["EXA_API_KEY"] = "a-key-for-the-script"
    with serving(Engine) as root:
        dsh.patch(f"- {{id: web-search-exa, disabled: false, config: {{baseUrl: '{root}'}}}}")
        return await once(
            dsh, "web_search", first=("web_search", {"queries": ["a"]}), queries=["b"]
        )


@row("the five `session_*` tools, once indexed", "steps", 150)
async def session_tools(dsh, size):
    dsh.patch("- {id: tool-session-query, disabled: false}")
    async with dsh.agent() as agent:
        write_turn(agent.session, "Work.", size)
        await timed(agent, "session_search", query="handler")
        words, last = {"query": "handler"}, {"seq": agent.session.events[-1].seq}
        calls = {"search": words, "event_search": words, "trace": {}}
        calls |= {"event_trace": last, "event_read": last}
        return sum([await timed(agent, f"session_{name}", **calls[name]) for name in calls])


def measure(scene, size):
    with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
        dsh.check_leaks = False
        return trio.run(scene, dsh, size)


if __name__ == "__main__":
    for what, unit, usual, scene in ROWS:
        compare(what, unit, usual, lambda size, scene=scene: measure(scene, size))
