"""A dsh plugin that keeps dsh alive after its answer, until the task's environment is stopped.

dsh ends all that an agent has started when it exits, and many tasks are scored on a server that
the agent must leave running. This file is uploaded to the environment, and loaded there.
"""

import sys
from argparse import Namespace

import trio

from dsh_core.files import replace_file
from dsh_hookspecs.launch import App
from dsh_plugins.kit import Context

inject = ("app", "system_prompt")
provides = ("app",)
_ADVICE = "If a server must go on running after your answer, start it with `setsid -f`."


def apply(ctx: Context) -> None:
    ctx.system_prompt.fact("servers", _ADVICE)
    ctx.provide("app", Lingering(ctx, ctx.app))


class Lingering:
    def __init__(self, ctx: Context, app: App) -> None:
        self._ctx, self._app = ctx, app

    async def main(self, args: Namespace) -> int:
        code = await self._app.main(args)
        sys.stdout.flush()
        replace_file(self._ctx.launch.home / "exit-code", str(code).encode())
        await trio.sleep_forever()
