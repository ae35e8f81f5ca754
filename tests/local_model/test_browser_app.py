"""A first run of `dsh web` that is set up in the page, with a real model server."""

import pytest
from playwright.sync_api import expect

from web_support import Site, chromium, follow, open_page, press, send

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

# The small model reads slowly and knows one tool, so it is offered no other.
ONLY_WRITE = """
def apply(ctx):
    ctx.on("tools/offer", lambda schemas: [tool for tool in schemas if tool.name == "write"])
"""


def test_a_local_server_is_added_and_does_a_task(tmp_path, local_model):
    with Site(tmp_path) as site:
        del site.env["DEEPSEEK_API_KEY"]
        site.file(site.user_home / "only_write.py", ONLY_WRITE)
        site.patch("- insert: [{id: only-write, name: ./only_write.py}]")
        with site.serve("--max-steps=3"), chromium() as browser, open_page(browser, site) as page:
            follow(page, "Use another provider")
            press(page, "Add a provider")
            page.get_by_label("Name").fill("mine")
            page.get_by_label("Base URL").fill(f"{local_model}/v1")
            press(page, "Fetch the list from the provider")
            expect(page.get_by_role("dialog").get_by_label("Models")).to_have_value("smollm2")
            press(page, "Save")
            expect(page.get_by_label("Default model")).to_have_value("mine/smollm2")
            follow(page, "New session")
            send(page, 'Write "hello" to the file hello.txt.')
            expect(page.locator(".turn-end")).to_contain_text("1 file changed", timeout=600_000)
            assert (site.workspace / "hello.txt").read_text() == "hello"
