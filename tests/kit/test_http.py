import contextlib
import gzip
import subprocess
import sys
import tracemalloc

import httpx
import pytest

from dsh_hookspecs.http import Http
from dsh_plugins.kit.http import HttpClient, HttpError, host_of
from dsh_plugins.testing import Reply


async def post(url, limit=100):
    async with (
        contextlib.aclosing(HttpClient({})) as client,
        client.request("POST", url, body=b"{}") as response,
    ):
        return await response.read(limit)


async def test_a_target_is_quoted_and_a_compressed_body_is_read_within_its_limit(dsh):
    seen = []
    packed = Reply(raw=gzip.compress(b"x" * 50_000_000), headers={"Content-Encoding": "gzip"})
    dsh.model.answer = lambda request: seen.append(request.path) or packed
    assert await post(f"{dsh.model.url}/a b/é%20?q=1&r=[2]#top") == b"x" * 100
    assert seen == ["/a%20b/%C3%A9%20?q=1&r=[2]"]


@pytest.mark.parametrize(
    "url", ["", "example.org", "ftp://a", "http://", "http://a:b", "http://a:99999", "http://["]
)
async def test_a_wrong_address_is_refused(url):
    with pytest.raises(HttpError, match="must start with"):
        await post(url)


def test_what_is_shown_of_an_address():
    assert host_of("https://me:secret@Bücher.example:8443/a?key=b") == "xn--bcher-kva.example:8443"
    assert host_of("http://[::1]/") == "[::1]"


def test_httpx_is_loaded_without_its_command_line_program():
    program = "import sys, dsh_plugins.kit.http; print({'click', 'rich'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


async def test_a_plugin_gets_an_httpx_client_that_it_may_close(dsh, agent):
    seen = []
    dsh.model.answer = lambda request: seen.append(request) or Reply(raw=b'{"ok": true}')
    for _ in range(2):
        async with agent.ctx.get(Http).client(base_url=dsh.model.url, headers={"a": "b"}) as client:
            assert isinstance(client, httpx.AsyncClient)
            assert (await client.post("/x", json={})).json() == {"ok": True}
    assert [request.headers["user-agent"] for request in seen] == ["dsh", "dsh"]


async def test_a_large_expansion_is_never_held_in_memory(dsh):
    packed = Reply(raw=gzip.compress(b"x" * 50_000_000), headers={"Content-Encoding": "gzip"})
    dsh.model.answer = lambda request: packed
    await post(dsh.model.url)
    tracemalloc.start()
    await post(dsh.model.url)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


async def test_stacked_compression_is_not_expanded(dsh):
    twice = gzip.compress(gzip.compress(b"x" * 1000))
    dsh.model.answer = lambda request: Reply(raw=twice, headers={"Content-Encoding": "gzip, gzip"})
    assert await post(dsh.model.url) == twice


@pytest.mark.parametrize("location", ["mailto:a", "http://a:b", "http://xn--/"])
async def test_a_redirect_to_an_invalid_address_is_a_plain_error(dsh, location):
    dsh.model.answer = lambda request: Reply(status=302, raw=b"", headers={"location": location})
    with pytest.raises(HttpError):
        await post(dsh.model.url)
