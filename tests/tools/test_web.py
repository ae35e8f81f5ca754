"""Every name resolves to this file's own server, so nothing else is ever contacted."""

import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio
import trustme
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.testing import execute
from dsh_plugins.testing.harness import API_KEY
from dsh_plugins.tools.web import addresses
from dsh_plugins.tools.web.pages import as_text

HTML = """<meta charset=latin-1><script>steal()</script><h1>Café</h1>
<p>See <a href="../b?x=1">snake_case</a>.</p><pre><code>a = 1\n  b</code></pre>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.path, self.headers))
        page = self.server.pages[self.path]
        status, headers, content = page(json.loads(body)) if callable(page) else page
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.seen = {}, []
        server.url = lambda path, host="site.test": f"http://{host}:{server.server_port}{path}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
async def lookups():
    names = []

    class Resolver:
        async def getaddrinfo(self, host, port, family=0, type=0, proto=0, flags=0):
            names.append(host)
            # The same server both times, but only the first spelling is on the allowed list.
            if host == b"inner.test":
                return [(socket.AF_INET6, socket.SOCK_STREAM, 6, "", ("::ffff:127.0.0.1", port))]
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    trio.socket.set_custom_hostname_resolver(Resolver())
    return names


@pytest.fixture
async def fetch(dsh, lookups):
    dsh.patch("- {id: tool-web, config: {allowNetworks: [127.0.0.1/32]}}")
    async with dsh.agent() as agent:
        yield lambda url, **more: execute(agent, "web_fetch", url=url, **more)


async def test_a_page_comes_as_markdown_from_the_address_that_was_checked(site, lookups, fetch):
    site.pages["/docs/a"] = 404, {"content-type": "text/html"}, HTML.encode("latin-1")
    result = await fetch(site.url("/docs/a"))
    assert result.value["status"] == 404
    assert result.value["content"] == (
        f"# Café\n\nSee [snake_case]({site.url('/b?x=1')}).\n\n```\na = 1\n  b\n```"
    )
    assert lookups == [b"site.test"] and site.seen[0][1]["host"].startswith("site.test:")


@pytest.mark.parametrize("host", ["site.test", "127.0.0.1", "[::ffff:127.0.0.1]", "2130706433"])
async def test_loopback_is_refused_by_default(site, lookups, agent, host):
    assert (await execute(agent, "web_fetch", url=site.url("/", host))).error == "WEB_BLOCKED"
    assert not site.seen


async def test_each_redirect_is_checked(site, fetch):
    site.pages["/a"] = 302, {"location": "/b"}, b""
    site.pages["/b"] = 301, {"location": site.url("/secret", "inner.test")}, b""
    site.pages["/loop"] = 307, {"location": "/loop"}, b""
    assert (await fetch(site.url("/a"))).error == "WEB_BLOCKED"
    assert [path for path, _ in site.seen] == ["/a", "/b"]
    assert "over 5 redirects" in (await fetch(site.url("/loop"))).text


def test_which_addresses_are_public():
    closed = "10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 ::"
    closed += " fe80::1 fd00::1 ff0e::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert not any(map(addresses.is_public, closed.split()))
    assert all(map(addresses.is_public, ["11.0.0.1", "2600::1", "64:ff9b::b00:1"]))


async def test_long_binary_and_odd(dsh, site, fetch):
    site.pages["/long"] = 200, {"content-type": "text/plain"}, "好".encode() * 20_000
    site.pages["/zip"] = 200, {"content-type": "application/zip"}, b"PK"
    assert (await fetch(site.url("/long"))).text.endswith("好\n\n(More follows: use offset=13333)")
    assert (await fetch(site.url("/long"), offset=13333)).value["content"] == "好" * 6667
    assert (await fetch(site.url("/zip"))).error == "WEB_NOT_TEXT"
    for url in (dsh.file("a", "").as_uri(), site.url("/", "me:pw@site.test"), "http://[", ""):
        assert (await fetch(url)).error == "WEB_INVALID_URL"
    assert as_text(b"<div>" * 2000 + b"deep", "text/html", site.url("/")) == "deep"


async def test_nothing_goes_out_when_the_network_is_off(site, lookups, agent):
    agent.ctx.get("sandbox_policy").adjust(lambda agent, policy: policy._replace(network=False))
    assert "network off" in (await execute(agent, "web_fetch", url=site.url("/"))).text
    assert "network off" in (await execute(agent, "web_search", queries=["a"])).text
    assert not lookups


async def test_deepseek_search_merges_queries_and_survives_one_that_fails(dsh, site):
    def answer(request):
        query = request["messages"][0]["content"].rpartition(" ")[2]
        if query == "bad":
            return 500, {}, {"error": f"broken for {API_KEY}"}
        hits = [{"url": f"https://{name}.test", "title": name} for name in (query, "both")]
        cited = [{"url": "https://both.test", "cited_text": "a quote"}]
        blocks = [
            {"type": "web_search_tool_result", "content": hits},
            {"type": "text", "text": f"About {query}.", "citations": cited},
        ]
        return 200, {}, {"content": blocks, "usage": {"input_tokens": 900, "output_tokens": 50}}

    site.pages["/anthropic/v1/messages"] = answer
    dsh.env["DEEPSEEK_BASE_URL"] = site.url("/v1", "127.0.0.1")
    async with dsh.agent() as agent:
        result = await execute(agent, "web_search", queries=["one", "bad", "two"])
        assert (await execute(agent, "web_search", queries=["bad"])).error == "WEB_FAILED"
        spent = agent.ctx.get("meter").run(agent)
    assert (spent.tokens, spent.requests) == (1900, 2) and spent.cost > 0
    assert [source["title"] for source in result.value] == ["one", "two", "both"]
    assert "About two." in result.text and "https://both.test\na quote" in result.text
    assert "'bad' failed" in result.text and API_KEY not in result.text
    assert site.seen[0][1]["x-api-key"] == API_KEY


async def test_exa_takes_over_when_its_row_is_enabled(dsh, site):
    hit = {"url": "https://a.test", "title": None, "highlights": ["found"]}
    site.pages["/search"] = lambda request: (200, {}, {"results": [hit] * request["numResults"]})
    dsh.env["EXA_API_KEY"] = "exa-key-0123456789"
    base_url = site.url("", "127.0.0.1")
    dsh.patch(f"- {{id: web-search-exa, disabled: false, config: {{baseUrl: '{base_url}'}}}}")
    async with dsh.agent() as agent:
        assert (await execute(agent, "web_search", queries=["a"])).text == "https://a.test\nfound"
    assert site.seen[0][1]["x-api-key"] == "exa-key-0123456789"


@pytest.mark.parametrize("verdict", ["deny", "ask"])
async def test_permission_rules_see_the_target_of_each_redirect(dsh, site, lookups, verdict):
    dsh.patch("- {id: tool-web, config: {allowNetworks: [127.0.0.1/32]}}")
    dsh.patch(f"- {{id: permission, merge: {{{verdict}: ['web_fetch(domain:other.test)']}}}}")
    site.pages["/a"] = 302, {"location": "/b"}, b""
    site.pages["/b"] = 302, {"location": site.url("/c", "other.test")}, b""
    async with dsh.agent() as agent:
        result = await execute(agent, "web_fetch", url=site.url("/a"))
    assert result.error == "TOOL_DENIED" and "other.test" in result.text
    assert [path for path, _ in site.seen] == ["/a", "/b"]


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<ol start=9><li>a<ul><li>b<li>c</ul><li>d</ol>", "9. a\n   - b\n   - c\n10. d"),
        ("<table><tr><th>a<th>b<tr><td>c<td>d</table>", "| a | b |\n| --- | --- |\n| c | d |"),
        ("<p>a<svg><g><text>hidden</text></g></svg><p>R&amp;D &copy", "a\n\nR&D ©"),
        ("<head><base href=/v2/></head><a href=a>b</a>", "[b](https://site.test/v2/a)"),
        ("up to 2<sup>31</sup>", "up to 2^31"),
        ("<![odd[ x ]]><soup>a<!-- never closed", "a"),
        ("<div>" * 200 + "<script>hidden()</script>a", "a"),
    ],
)
def test_html_as_sites_really_send_it(html, markdown):
    assert as_text(html.encode(), "text/html", "https://site.test/") == markdown


PIECES = "< > </ <!-- --> <![ <!x <? &# &#x110000; & ; = ' \" \0 é ² a br li ol p pre svg td th tr"
PIECES += " table thead img video href src start colspan <meta charset=idna <ol start=² <li> <tr>"


@given(st.lists(st.sampled_from([*PIECES.split(), " "])), st.sampled_from(["", "hex", "utf-16"]))
def test_no_markup_breaks_the_conversion(pieces, charset):
    page = "".join(pieces).encode()
    assert isinstance(as_text(page, f"text/html; charset={charset}", "https://site.test/"), str)


async def test_https_goes_to_the_checked_address_and_verifies_the_name(dsh, site, lookups):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test").configure_cert(context)
    site.socket = context.wrap_socket(site.socket, server_side=True)
    site.pages["/"] = 200, {"content-type": "text/plain"}, b"secure"
    dsh.env["SSL_CERT_FILE"] = str(dsh.file("ca.pem", authority.cert_pem.bytes()))
    dsh.patch("- {id: tool-web, config: {allowNetworks: [127.0.0.1/32]}}")
    async with dsh.agent() as agent:
        right, wrong = [
            await execute(agent, "web_fetch", url=site.url("/", host).replace("http", "https"))
            for host in ("site.test", "other.test")
        ]
    assert right.value["content"] == "secure" and "is not trusted" in wrong.text
    assert lookups == [b"site.test", b"other.test"]


async def test_the_web_tools_describe_their_calls(agent):
    describe = agent.ctx.get("tools").describe
    assert describe("web_fetch", {"url": "https://a.test"}, agent).url == "https://a.test"
    assert describe("web_search", {"queries": ["a", "b"]}, agent)[:2] == ("search", "a; b")
