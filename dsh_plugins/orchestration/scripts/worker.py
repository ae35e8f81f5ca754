"""Runs one script inside the sandbox. This file is sent as text, so it imports nothing of ours.

Standard input and output carry JSON-RPC. What the script prints, returns or raises goes to
standard error.
"""

import ast
import asyncio
import inspect
import itertools
import json
import linecache
import os
import resource
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

FILE = "<script>"


class ToolCallError(Exception):
    def __init__(self, tool: str, message: str, code: str) -> None:
        super().__init__(f"{tool}: {message}")
        self.tool, self.code = tool, code


class Harness:
    """The other end of the pipes, which the script's own prints and programs cannot reach."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.job = json.loads(self._input.readline())["params"]
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._unread = bytearray()

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        id = next(self._ids)
        params = {"number": id, "name": name, "arguments": arguments}
        request = {"jsonrpc": "2.0", "id": id, "method": "call", "params": params}
        line = json.dumps(request, allow_nan=False, default=os.fspath)
        if len(line) > self.job["maxCallBytes"]:
            raise ToolCallError(name, "the arguments are too large.", "INVALID_ARGS")
        future = self._waiting[id] = asyncio.get_running_loop().create_future()
        self._send(line)
        try:
            response = await future
        except asyncio.CancelledError:  # as by a timeout, after which the tool must not go on
            self._send(json.dumps({"jsonrpc": "2.0", "method": "cancel", "params": {"number": id}}))
            raise
        if error := response.get("error"):
            raise ToolCallError(name, error["message"], error.get("data", {}).get("code", ""))
        return response["result"]

    async def run(self, script: Callable[[], Awaitable[Any]]) -> Any:
        asyncio.get_running_loop().add_reader(self._input, self._receive)
        value = await script()
        return await value if inspect.isawaitable(value) else value

    def _send(self, line: str) -> None:
        self._output.write(f"{line}\n".encode())
        self._output.flush()

    def _receive(self) -> None:
        if not (chunk := self._input.read1(1 << 20)):
            os._exit(1)
        self._unread += chunk
        if b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for response in map(json.loads, lines):
                future = self._waiting.pop(response["id"], None)
                if future and not future.cancelled():
                    future.set_result(response)


class Tools:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    def __getitem__(self, name: str) -> Callable[..., Awaitable[Any]]:
        def call(*given: Any, **more: Any) -> Awaitable[Any]:
            if len(given) > 1 or not all(isinstance(fields, dict) for fields in given):
                raise TypeError(f"name each argument, as in tools.{name}(argument=...).")
            return self._harness.call(name, dict(*given, **more))

        return call

    __getattr__ = __getitem__


async def _settle(work: Any) -> Any:
    value = work() if callable(work) else work
    return await value if inspect.isawaitable(value) else value


async def parallel(*work: Any) -> list[Any]:
    """Await calls at once. They may come in one list, and as functions without arguments."""
    items = work[0] if len(work) == 1 and isinstance(work[0], Iterable) else work
    return await asyncio.gather(*map(_settle, items))


async def pipeline(items: Iterable[Any], *stages: Callable[[Any], Any]) -> list[Any]:
    """Take each item through the stages, at its own pace. None skips those that are left."""

    async def flow(value: Any) -> Any:
        for stage in stages:
            value = stage(value)
            if (value := await value if inspect.isawaitable(value) else value) is None:
                break
        return value

    return await asyncio.gather(*map(flow, items))


def names_for(harness: Harness) -> dict[str, Any]:
    async def agent(prompt: str, schema: Any = None, label: str = "", **options: Any) -> Any:
        arguments = {"prompt": prompt, "schema": schema, "description": label, **options}
        try:
            return await harness.call("subagent", arguments)
        except ToolCallError as error:
            if error.code != "SUBAGENT_FAILED":
                raise
            print(f"[{error}]")
            return None

    return {
        "__name__": "__main__",
        "tools": Tools(harness),
        "args": harness.job["args"],
        "agent": agent,
        "parallel": parallel,
        "pipeline": pipeline,
        "log": print,
        "phase": lambda title: print(f"== {title} =="),
        "ToolCallError": ToolCallError,
        "asyncio": asyncio,
        "json": json,
    }


def as_function(code: str, names: dict[str, Any]) -> Callable[[], Any]:
    """Wrap code in a function by its syntax tree, since indenting would change long strings."""
    linecache.cache[FILE] = (len(code), None, code.splitlines(keepends=True), FILE)
    module = ast.parse("async def script(): pass")
    module.body[0].body += ast.parse(code, FILE).body  # type: ignore[attr-defined]
    exec(compile(module, FILE, "exec"), names)
    function: Callable[[], Any] = names.pop("script")
    return function


def limit(kind: int, amount: int, leeway: int = 0) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling == resource.RLIM_INFINITY or ceiling > amount + leeway:
        resource.setrlimit(kind, (amount, amount + leeway))


def main() -> int:
    harness = Harness()
    limit(resource.RLIMIT_CORE, 0)
    limit(resource.RLIMIT_CPU, harness.job["cpuSeconds"], leeway=1)
    if sys.platform == "linux":
        limit(resource.RLIMIT_DATA, harness.job["memoryBytes"])
    try:
        value = asyncio.run(harness.run(as_function(harness.job["code"], names_for(harness))))
        if value is not None:
            is_text = isinstance(value, str)
            print(value if is_text else json.dumps(value, ensure_ascii=False, default=repr))
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return 0
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == FILE]
        lines = [*traceback.format_list(frames[-10:]), *traceback.format_exception_only(error)]
        os.write(2, "".join(lines).encode(errors="replace"))
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())  # without waiting for threads that the script has left
