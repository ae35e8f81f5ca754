import contextlib

import pytest

from dsh_plugins.kit.http import HttpClient
from dsh_plugins.orchestration.subagents.key_relay import Endpoint, relayed
from dsh_plugins.testing import fail, say

KEY, PATH = "sk-made-up-0123456789", "/chat/completions"
BODY = b'{"model": "m", "stream": true, "tools": [{"function": {"name": "a"}}], "messages": []}'


@pytest.fixture
async def post(dsh):
    real = Endpoint(dsh.model.url, KEY)
    async with contextlib.aclosing(HttpClient({})) as http, relayed(real, [PATH], http) as relay:
        assert KEY not in relay.key

        async def post(path=PATH, key=relay.key):
            headers = {"authorization": f"Bearer {key}"}
            async with http.request("POST", relay.url + path, headers, BODY) as response:
                return response.status, (await response.read(10_000)).decode()

        yield post


async def test_the_key_is_added_on_the_way_out_and_never_comes_back(dsh, post):
    dsh.script(say("Hello"), fail(401, f"{KEY} is wrong"))
    status, text = await post()
    assert status == 200 and "Hello" in text and KEY in str(dsh.requests[0].headers)
    status, text = await post()
    assert status == 401 and "[key] is wrong" in text


async def test_nothing_else_is_passed_on(dsh, post):
    assert (await post(key="other"))[0] == 401
    assert (await post(f"{PATH}/../files"))[0] == 403
    assert not (dsh.requests or dsh.model.side_requests)
