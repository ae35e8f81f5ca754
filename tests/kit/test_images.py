import io

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from dsh_plugins.kit import ToolError, images


def sample(kind, size=(3, 2)):
    Image.new("RGB", size).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
@given(damage=st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=4))
def test_a_damaged_header_gives_an_image_or_a_message(kind, damage):
    data = bytearray(sample(kind))
    for place, value in damage.items():
        data[place % len(data)] = value
    try:
        image, _ = trio.run(images.prepare, bytes(data), "it")
    except ToolError as error:
        assert damage and error.code in ("IMAGE_INVALID", "FS_TOO_LARGE")
    else:
        assert image.media_type in (f"image/{kind}", "image/jpeg")


async def test_an_image_that_cannot_be_scaled_is_refused():
    data = bytearray(sample("png", (8100, 2)))
    data[11] = 1  # the length of its header
    with pytest.raises(ToolError, match="cannot be decoded"):
        await images.prepare(bytes(data), "it")


@pytest.mark.parametrize(
    ("size", "shown"), [((9000, 1), "2000x1"), ((2, 4099), "1x2000"), ((3000, 1500), "2000x1000")]
)
async def test_a_scaled_image_keeps_at_least_one_pixel_on_each_side(size, shown):
    _, note = await images.prepare(sample("png", size), "it")
    assert note.endswith(f"shown at {shown}")


async def test_the_limit_on_pixels_holds_for_a_frame_that_is_larger_than_its_header_says():
    data = bytearray(sample("gif", (3000, 1)))
    frame = data.index(b",\0\0\0\0") + 5
    data[frame : frame + 4] = (9000).to_bytes(2, "little") * 2
    with pytest.raises(ToolError, match="over 64 megapixels"):
        await images.prepare(bytes(data), "it")


async def test_a_scaled_photo_is_turned_upright():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (3000, 1500)).save(file := io.BytesIO(), "jpeg", exif=exif)
    _, note = await images.prepare(file.getvalue(), "it")
    assert note.endswith("shown at 1000x2000")
