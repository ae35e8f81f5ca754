"""Plugins and MCP servers are added, updated, signed in to and removed in Chromium."""

import json
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import call, say
from support import wait_until
from web_support import Site, press, send, turns

pytestmark = pytest.mark.slow
TOOL = """
from dsh_plugins.kit import tool

@tool
def wave() -> str:
    "Wave."
    return "Hi."
"""
INFO = "dsh_plugin_wave-1.0.dist-info"
WHEEL = {
    "waving/__init__.py": TOOL,
    "waving/cordis.patch.yml": "- insert: [{id: wave, name: waving}]",
    f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: dsh-plugin-wave\nVersion: 1.0\nSummary: Hi",
    f"{INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    f"{INFO}/entry_points.txt": "[dsh.bundles]\nwave = waving\n[dsh.plugins]\nwaving = waving\n",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("web")) as site:
        site.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(site.user_home)}
        with site.serve():
            yield site


@pytest.fixture
def settings(site, page):
    page.goto(f"{site.url}/settings/extensions")
    return page


def submit(page, action, *texts):
    dialog = page.get_by_role("dialog").last
    for index, text in enumerate(texts):
        dialog.get_by_role("textbox").nth(index).fill(text)
    dialog.get_by_role("button", name=action, exact=True).click()


def act(page, name, action):
    press(page, f"Actions for {name}")
    page.get_by_role("menuitem", name=action).click()


def publish(site, version):
    files = {name.replace("-1.0.", f"-{version}."): text for name, text in WHEEL.items()}
    wheel = site.user_home / f"dsh_plugin_wave-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text.replace("\nVersion: 1.0", f"\nVersion: {version}"))
        record = f"{INFO.replace('1.0', version)}/RECORD"
        archive.writestr(record, "".join(f"{name},,\n" for name in (*files, record)))


def test_a_python_plugin_is_added_used_updated_and_removed(site, settings):
    publish(site, "1.0")
    press(settings, "Add a plugin")
    submit(settings, "Add", "dsh-plugin-wave")
    row = settings.locator(".extension")
    expect(row).to_contain_text("1.0HiToolswaveAdds to a requestabout", timeout=90_000)
    chat = settings.context.new_page()
    chat.goto(site.url)
    site.script(call("wave"), say("Waved."))
    send(chat, "Wave.")
    turns(chat, 1)
    assert site.requests[-1].tool_results() == ["Hi."]
    publish(site, "2.0")
    act(settings, "dsh-plugin-wave", "Update")
    submit(settings, "Update")
    expect(row).to_contain_text("2.0HiToolswave", timeout=90_000)
    with site.client() as client:
        for enabled in (False, True):  # which leaves a line for its row in the patch
            client.post("/api/plugins/wave", json={"enabled": enabled})
        act(settings, "dsh-plugin-wave", "Remove")
        submit(settings, "Remove")
        expect(row).to_have_count(0, timeout=90_000)
        expect(settings.get_by_role("dialog")).to_have_count(0)
        assert "wave" not in [row["id"] for row in client.get("/api/plugins").json()["rows"]]


def test_a_marketplace_plugin_shows_what_it_runs_before_it_is_installed(site, settings):
    shop = site.user_home / "shop"
    listing = {"name": "shop", "plugins": [{"name": "tidy", "source": "./tidy"}]}
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo tidied"}]}]}}
    site.file(shop / ".claude-plugin/marketplace.json", json.dumps(listing))
    site.file(shop / "tidy/hooks/hooks.json", json.dumps(hooks))
    site.file(
        shop / "tidy/skills/sort/SKILL.md", "---\ndescription: Sorts the imports.\n---\nSort."
    )
    manifest = site.file(shop / "tidy/.claude-plugin/plugin.json", '{"name":"tidy","version":"1"}')
    press(settings, "Add a marketplace")
    submit(settings, "Add", str(shop))
    act(settings, "shop", "Browse")
    press(settings, "tidy")
    expect(settings.get_by_role("dialog").last).to_contain_text("echo tidied")
    submit(settings, "Install")
    press(settings, "Close")
    row = settings.locator("[data-extension='tidy@shop']")
    expect(row).to_contain_text("Adds to a requestabout")
    manifest.write_text('{"name":"tidy","version":"2"}')
    act(settings, "tidy@shop", "Update")
    submit(settings, "Install")
    expect(row.locator(".badge")).to_have_text("2")
    for name in ("tidy@shop", "shop"):
        act(settings, name, "Remove")
        submit(settings, "Remove")
    expect(settings.locator("[data-extension$=shop]")).to_have_count(0)


def test_a_server_is_added_signed_in_to_and_removed(site, settings):
    program = Path(__file__).with_name("sign_in_server.py")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        process = subprocess.Popen([sys.executable, program, str(fd)], pass_fds=[fd])
    try:
        press(settings, "Add a server")
        submit(settings, "Save", "tickets", url)
        row = settings.locator("[data-extension=tickets]")
        expect(row).to_contain_text("needs you to sign in")
        act(settings, "tickets", "Sign in")
        address = settings.get_by_role("link", name="Continue at").get_attribute("href")
        httpx.get(address, follow_redirects=True, trust_env=False, timeout=60)
        press(settings, "Close")
        expect(row).to_contain_text("Signed in")
        expect(row).to_contain_text("mcp__tickets__close_ticket")
        act(settings, "tickets", "Remove")
        submit(settings, "Remove")
        expect(row).to_have_count(0)
    finally:
        process.kill()
        process.wait()


def test_looking_at_the_settings_starts_no_hook_server_or_session(tmp_path):
    site = Site(tmp_path)
    hooked, served = site.user_home / "hooked", site.user_home / "served"
    hook = [{"hooks": [{"type": "command", "command": f"echo ran >> {hooked}"}]}]
    hooks = {"hooks": {"SessionStart": hook, "SessionEnd": hook}}
    site.file(site.home / "hooks.json", json.dumps(hooks))
    servers = {"mcpServers": {"local": {"command": "touch", "args": [str(served)]}}}
    site.file(site.home / "mcp.json", json.dumps(servers))
    with site, site.serve(), site.client() as client:
        assert "bash" in client.get("/api/contributions?fresh=1").json()["tool-bash"]["tools"]
        assert client.post("/api/modes", json={"name": "mine", "text": "[]"}).is_success
        assert not (hooked.exists() or served.exists())
        assert list(site.user_home.rglob("*workspace-*")) == []
        client.post("/api/sessions")
        wait_until(served.exists)
    assert hooked.read_text() == "ran\n"
