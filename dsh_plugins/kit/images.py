"""Checks images, and scales them to the limits that all providers share."""

import base64
import io
import struct

import imagesize
import trio

from dsh_hookspecs.messages import ImageBlock
from dsh_hookspecs.models import Llm, Models
from dsh_plugins.kit import Agent, ToolError

MAX_BYTES = 3_750_000
"""Five megabytes as Base64, the tightest of the providers' limits."""
MAX_SIDE = 2000
"""Anthropic's limit in pixels, once a request has over 20 images."""
_MAX_PIXELS = 64_000_000


def require_sight(agent: Agent) -> None:
    """Raise ToolError unless the agent's model accepts images."""
    models, llm = agent.ctx.get(Models), agent.ctx.get(Llm)
    if models and llm and not llm.route(config := models.current(agent)).model.images:
        raise ToolError(f"the model {config.name} takes no images.", "IMAGES_UNSUPPORTED")


async def prepare(data: bytes, name: str) -> tuple[ImageBlock, str]:
    """Return an image that is fit to send, and a note of its type and size. Raises ToolError."""
    kind = _kind(data)
    try:
        width, height = imagesize.get(io.BytesIO(data)) if kind else (0, 0)
    except (ValueError, struct.error):
        width = height = 0
    if width <= 0 or height <= 0:
        raise ToolError(f"{name} is not a whole PNG, JPEG, WebP or GIF image.", "IMAGE_INVALID")
    note = f"{kind}, {width}x{height}"
    if len(data) > MAX_BYTES or max(width, height) > MAX_SIDE:
        _check_pixels(width, height, name)
        data, size = await trio.to_thread.run_sync(_scaled, data, name, abandon_on_cancel=True)
        kind, note = "jpeg", f"{note}, shown at {size}"
    return ImageBlock(f"image/{kind}", base64.b64encode(data).decode()), note


def _kind(data: bytes) -> str | None:
    """Detect the format from the content. Return None if it is unknown or the file is cut off."""
    if data.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND\xaeB`\x82" in data:
        return "png"
    if data.startswith(b"\xff\xd8\xff") and data.rfind(b"\xff\xd9") > data.find(b"\xff\xda") > 0:
        return "jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")) and data.rstrip(b"\0").endswith(b";"):
        return "gif"
    if data[8:12] == b"WEBP" and len(data) >= int.from_bytes(data[4:8], "little") + 8:
        return "webp"
    return None


def _check_pixels(width: int, height: int, name: str) -> None:
    if width * height > _MAX_PIXELS:
        raise ToolError(f"{name} has over 64 megapixels. Scale it down.", "FS_TOO_LARGE")


def _scaled(data: bytes, name: str) -> tuple[bytes, str]:
    from PIL import Image, ImageOps

    try:
        image: Image.Image = Image.open(io.BytesIO(data))
        _check_pixels(*image.size, name)  # a GIF's frame can be larger than its header says
        ImageOps.exif_transpose(image, in_place=True)
        image = image.convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ToolError(f"{name} cannot be decoded: {error}.", "IMAGE_INVALID") from error
    # Pillow's `thumbnail` would round the short side of a thin strip down to nothing.
    scale = min(1, MAX_SIDE / max(image.size))
    width, height = (max(1, round(side * scale)) for side in image.size)
    image = image.resize((width, height), reducing_gap=2)
    page, saved = Image.new("RGB", image.size, "white"), io.BytesIO()
    page.paste(image, mask=image)
    page.save(saved, "JPEG", quality=85)
    return saved.getvalue(), f"{width}x{height}"
