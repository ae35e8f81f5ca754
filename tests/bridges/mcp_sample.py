"""A server on the official SDK: `mcp_sample.py stdio`, or `http FD` on a listening socket."""

import os
import sys
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, Image, ListRoots, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ListRootsResult, ToolAnnotations
from pydantic import BaseModel, Field

server = MCPServer("sample", instructions="Add before you subtract.", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="odd.name")
def echo(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
    return text


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def picture(path: str) -> Image:
    return Image(path)


@server.tool()
def refuse() -> str:
    raise ToolError("not today")


@server.tool()
async def hang(marker: str) -> str:
    open(marker, "x").close()
    try:
        await anyio.sleep_forever()
    finally:
        os.remove(marker)


@server.tool()
def crash() -> str:
    os._exit(9)


@server.tool()
async def grow(name: str, ctx: Context) -> str:
    server.add_tool(lambda: "new", name)
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()
    return "grown"


@server.tool()
async def crawl(steps: int, ctx: Context) -> str:
    for step in range(steps):
        await ctx.report_progress(step + 1, steps, f"step {step + 1}")
        await anyio.sleep(0.25)
    return "arrived"


class Order(BaseModel):
    count: int = Field(ge=1)
    wrapped: bool = False


def ask_order() -> Elicit[Order]:
    return Elicit("How many?", Order)


@server.tool()
def order(answer: Annotated[Order, Resolve(ask_order)]) -> str:
    return f"{answer.count} {answer.wrapped}"


def ask_roots() -> ListRoots:
    return ListRoots()


@server.tool()
def where(answer: Annotated[ListRootsResult, Resolve(ask_roots)]) -> str:
    return str(answer.roots[0].uri)


@server.resource("note://today")
def today() -> str:
    """The note of the day."""
    return "Water the plants."


@server.resource("note://day/{day}")
def day(day: str) -> str:
    return f"Nothing on {day}."


@server.prompt()
def review(path: str, focus: str = "all") -> str:
    return f"Review {path} for {focus}."


def http_app():
    from starlette.responses import JSONResponse

    streamable, sse = server.streamable_http_app(), server.sse_app()
    sessions, dropped = set(), set()
    too_old = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32022, "message": "too old"}}

    async def app(scope, receive, send):
        path, headers = scope.get("path", "/mcp"), dict(scope.get("headers", ()))
        sessions.update(filter(None, [session := headers.get(b"mcp-session-id")]))
        target = sse if path.startswith(("/sse", "/messages")) else streamable
        if path == "/drop-sessions":
            dropped.update(sessions)
            target = JSONResponse({})
        elif scope["type"] == "http" and headers.get(b"authorization") != b"Bearer open":
            target = JSONResponse({}, 401)
        elif session in dropped:
            target = JSONResponse({}, 404)
        elif path == "/moved":
            target = JSONResponse({}, 307, {"location": "/mcp"})
        elif path == "/stateless":
            scope = {**scope, "path": "/mcp"}
            target = target if b"mcp-method" in headers else JSONResponse(too_old, 400)
        await target(scope, receive, send)

    return app


if sys.argv[1] == "stdio":
    print("a banner, which is no message", flush=True)
    server.run()
else:
    import socket

    import uvicorn

    config = uvicorn.Config(http_app(), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
