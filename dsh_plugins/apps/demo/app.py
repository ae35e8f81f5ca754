"""`dsh demo`: a repair from start to end that needs no key."""

import os
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from dsh_core.wording import printable
from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.conversations import Conversations
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import CallItem
from dsh_plugins.apps.demo import script
from dsh_plugins.apps.headless.progress import Progress
from dsh_plugins.kit import Message, Service, inject, plugin
from dsh_plugins.kit.flags import choices_of


@plugin
class Demo(Service):
    name = "app"
    conversations: Conversations = inject()

    async def main(self, args: Namespace) -> int:
        print("The model's replies are scripted. The loop, tools, sandbox and log are real.")
        print(f"\nTask: {script.TASK}\n")
        with tempfile.TemporaryDirectory(prefix="dsh-demo-") as folder:
            script.make_project(Path(folder))
            choices = choices_of(args) | {"model": script.MODEL}
            options = AgentOptions(os.path.realpath(folder), choices=choices)
            conversation = await self.conversations.open(options)
            conversation.watch(Progress(sys.stdout).show)
            summary = await conversation.run(Message.user(script.TASK))
            calls = [item for item in conversation.transcript.items if isinstance(item, CallItem)]
            await conversation.close()
        print(f"{printable(summary.answer)}\n\nThe log: {conversation.agent.session.info.path}")
        print('With DEEPSEEK_API_KEY set, give it a task of your own: dsh headless "..."')
        if summary.end.kind != "completed":
            raise DshError(summary.end.message, summary.end.code)
        return int(calls[-1].failed)
