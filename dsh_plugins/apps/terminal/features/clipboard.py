"""`/copy` copies the last answer, and Ctrl-V attaches the image that is on the clipboard."""

import os
import tempfile

import trio

from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import ReplyItem
from dsh_hookspecs.terminal import Terminal
from dsh_plugins.apps.terminal.copying import copy
from dsh_plugins.kit import Agent, Context, inject, plugin


@plugin
class Clipboard:
    ctx: Context = inject()
    terminal: Terminal = inject()
    commands: Commands = inject()

    def apply(self, ctx: Context) -> None:
        self._folder = ""
        self.commands.register("copy", self._copy, "Copy the last answer", fallback=True)
        self.terminal.key("c-v", self._paste, "Attach the image that is on the clipboard")

    async def _copy(self, agent: Agent, arguments: str) -> str:
        items = reversed(self.terminal.conversation.transcript.items)
        replies = (i for i in items if isinstance(i, ReplyItem) and i.message and not i.rewound)
        if not (answer := next((reply.text for reply in replies if reply.text.strip()), "")):
            raise DshError("There is no answer to copy yet.")
        return await copy(self.terminal, self.ctx.launch.env, answer)

    async def _paste(self, agent: Agent) -> None:
        if not self._folder:
            self._folder = await self.ctx.enter(tempfile.TemporaryDirectory(prefix="dsh-pasted-"))
        path = os.path.join(self._folder, f"{len(os.listdir(self._folder)) + 1}.png")
        await trio.to_thread.run_sync(_save_image, path, abandon_on_cancel=True)
        self.terminal.insert(f'@"{path}" ' if " " in path else f"@{path} ")


def _save_image(path: str) -> None:
    from PIL import Image, ImageGrab, UnidentifiedImageError

    remedy = "You can also drop an image file here, or name it with @."
    try:
        image = ImageGrab.grabclipboard()
    except UnidentifiedImageError:  # it holds text
        image = None
    except (NotImplementedError, OSError) as error:
        raise DshError(f"The clipboard cannot be read: {error}. {remedy}") from error
    if not isinstance(image, Image.Image):
        raise DshError(f"There is no image on the clipboard. {remedy}")
    image.save(path)
