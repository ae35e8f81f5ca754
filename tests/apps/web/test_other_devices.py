"""`--host`, TLS and tunnels. Every server here listens on a loopback address."""

import contextlib
import re
import ssl
from argparse import Namespace

import httpx
import pytest
import trustme
from playwright.sync_api import expect

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.apps.web.server import address
from dsh_plugins.testing import say
from web_support import escalated, message_box


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"host": "0.0.0.0"}, "as plain HTTP"),
        ({"host": "::", "public_url": "https://dsh.example"}, "as plain HTTP"),
        ({"public_url": "http://dsh.example"}, "must start with https://"),
        ({"public_url": "https://dsh.example/dsh"}, "have no path"),
        ({"tls_key": "key.pem"}, "needs its certificate"),
        ({"tls_cert": "missing.pem"}, "missing.pem: No such file"),
        ({"tls_cert": __file__}, "in PEM form"),
    ],
)
def test_unsafe_or_broken_flags_open_no_port(flags, problem, monkeypatch):
    monkeypatch.setattr(address, "_open", lambda *_: pytest.fail("it would have listened"))
    defaults = dict.fromkeys(["tls_cert", "tls_key", "public_url"])
    with pytest.raises(ConfigError, match=problem):
        address.listen(Namespace(**defaults | {"host": "127.0.0.1", "port": 0} | flags))


@contextlib.contextmanager
def serving(dsh, *flags):
    """Yields the link for this computer, and the one-time link for another device."""
    with dsh.start("web", "--no-open", "--port=0", *flags) as process:
        said = "".join(process.stdout.readline() for _ in range(3))
        yield re.findall(r"http\S+", said)
        process.terminate()
        assert process.communicate()[1] == ""


@pytest.mark.slow
def test_a_one_time_link_lets_one_device_in_over_tls(dsh):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    pem = authority.issue_cert("127.0.0.2").private_key_and_cert_chain_pem.bytes()
    with (
        serving(dsh, "--host=127.0.0.2", f"--tls-cert={dsh.file('../tls.pem', pem)}") as (_, link),
        httpx.Client(verify=trusting, trust_env=False, timeout=60) as phone,
    ):
        origin = link.partition("/?")[0]
        welcome = phone.get(link)
        assert "Secure" in welcome.headers["set-cookie"]
        with pytest.raises(httpx.TransportError):
            phone.get(origin.replace("https:", "http:"))
        headers = {"x-dsh-key": welcome.headers["location"].split("=")[1], "origin": origin}
        made = phone.post(f"{origin}/api/invitations", headers=headers).json()
        assert made["image"].startswith("data:image/svg+xml")
        phone.cookies.clear()
        assert [phone.get(each).status_code for each in (link, made["link"])] == [401, 303]


@pytest.mark.slow
def test_a_phone_has_a_whole_turn_over_tls(dsh, browser):
    pem = trustme.CA().issue_cert("127.0.0.2").private_key_and_cert_chain_pem.bytes()
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    dsh.script(escalated("true"), say("From afar."))
    with (
        serving(dsh, "--host=127.0.0.2", f"--tls-cert={dsh.file('../tls.pem', pem)}") as (_, link),
        browser.new_context(ignore_https_errors=True, **phone) as context,
    ):
        page = context.new_page()
        page.goto(link)
        message_box(page).fill("Hello.")
        for name in ("Send", "Allow once"):
            page.get_by_role("button", name=name, exact=True).tap()
        expect(page.locator(".rows .prose")).to_have_text("From afar.", timeout=30_000)


@pytest.mark.slow
def test_a_tunnel_may_bring_only_the_stated_address(dsh):
    with (
        serving(dsh, "--public-url=https://DSH.example/") as (own, link),
        httpx.Client(base_url=own.partition("/?")[0], trust_env=False, timeout=60) as tunnel,
    ):
        path = link.removeprefix("https://dsh.example")
        for wrong in ({"host": "other.example"}, {"x-forwarded-proto": "http"}):
            assert tunnel.get(path, headers={"host": "dsh.example"} | wrong).status_code == 403
        welcome = tunnel.get(path, headers={"host": "dsh.example"})
        headers = {
            "cookie": welcome.headers["set-cookie"].partition(";")[0],
            "x-dsh-key": welcome.headers["location"].split("=")[1],
        }
        for origin, status in ("https://dsh.example", 200), ("https://other.example", 403):
            answer = tunnel.get("/api/schedules", headers=headers | {"origin": origin})
            assert answer.status_code == status
