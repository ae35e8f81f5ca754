"""`/copy` copies the last answer, and Ctrl-V attaches the image that is on the clipboard."""

import os
import shutil
import subprocess
import tempfile

import trio

from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import ReplyItem
from dsh_hookspecs.terminal import Terminal
from dsh_plugins.kit import Agent, Context, inject, plugin

_SECONDS_TO_COPY = 3
# Each program with the variable that shows that its clipboard can be reached, if it needs one.
_COPIERS = [
    ("", ["pbcopy"]),
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--clipboard", "--input"]),
    ("TMUX", ["tmux", "load-buffer", "-w", "-"]),
]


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
        self.terminal.signal("clipboard", answer)  # this also works over SSH
        env = self.ctx.launch.env
        for variable, argv in _COPIERS:
            if (not variable or env.get(variable)) and shutil.which(argv[0]):
                with trio.move_on_after(_SECONDS_TO_COPY):
                    quiet = subprocess.DEVNULL
                    data = answer.encode(errors="replace")
                    done = await trio.run_process(
                        argv, stdin=data, stdout=quiet, stderr=quiet, check=False
                    )
                    if done.returncode == 0:
                        return f"Copied {len(answer):,} characters."
        return f"Asked your terminal to copy {len(answer):,} characters."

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
