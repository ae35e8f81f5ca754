"""Measures `dsh web` in Chromium: the start, the first load, a long session and many at once."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from dsh_plugins.testing import call, say
from web_support import Site, chromium, follow, open_page

STEPS, SESSIONS, LAUNCHES = 5000, 50, 5
LISTED_MODEL = "openai/gpt-5"  # its price comes from the published list
REPLY = "Some **words** in a sentence that goes on for a while.\n\n" * 150
# From each key going down to the frame that shows it.
TIME_KEYS = """
window.delays = [];
addEventListener("keydown", ({ timeStamp }) =>
  requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp))));
"""
BYTES_LOADED = "performance.getEntries().reduce((sum, e) => sum + (e.transferSize ?? 0), 0)"


def report(name, value, unit):
    print(f"{name:<48}{value:>8.0f} {unit}", flush=True)


def report_memory(when, site):
    time.sleep(1.5)  # the server releases freed memory once a second
    status = Path(f"/proc/{site.process.pid}/status").read_text()
    report(f"server memory {when}", int(status.split("VmRSS:")[1].split()[0]) / 1024, "MB")


def wait_for(page, selector):
    """At the next frame; a locator would look ever more rarely."""
    page.wait_for_function("selector => !!document.querySelector(selector)", arg=selector)


def launch(browser, site):
    times = []
    for _ in range(LAUNCHES):
        with browser.new_context() as context:
            page, began = context.new_page(), time.perf_counter()
            with site.serve():
                page.goto(site.link, wait_until="commit")
                wait_for(page, ".composer textarea")
                times.append(time.perf_counter() - began)
                if len(times) == LAUNCHES:
                    report("launch to a usable page", statistics.median(times) * 1000, "ms")
                    report("first load", page.evaluate(BYTES_LOADED) / 1000, "KB")
                    report_memory("with the page open", site)


def long_log(site, steps):
    """The log of a real run, with its one step over and over."""
    site.file("a.txt", "A line of the file.\n" * 40)
    site.script(call("read", file_path="a.txt"), say("Done."))
    site.run("headless", "Read it.")
    header, *events = site.logs[-1].read_text().splitlines()
    types = [json.loads(event)["type"] for event in events]
    begin, end = types.index("assistant/chunk"), types.index("step/end") + 2
    call_id = json.loads(events[types.index("tool/call")])["data"]["callId"]
    lines = events[:begin]
    for step in range(1, steps):
        for event in events[begin:end]:
            lines.append(event.replace(call_id, f"call_{step}"))
    with site.logs[-1].open("w") as log:
        print(header, file=log)
        step = 0
        for seq, event in enumerate(map(json.loads, lines + events[end:])):
            step += event["type"] == "step/start"
            event["data"] |= {"step": step} if "step" in event["data"] else {}
            print(json.dumps(event | {"seq": seq, "time": seq * 100}), file=log)
    return json.loads(header)["id"]


def long_session(browser, site):
    id = long_log(site, STEPS)
    with site.serve(), open_page(browser, site) as page:
        wait_for(page, ".session-row")
        began = time.perf_counter()
        page.goto(f"{site.url}/session/{id}", wait_until="commit")
        wait_for(page, ".turn-end")
        report(f"open a session of {STEPS:,} steps", (time.perf_counter() - began) * 1000, "ms")
        report("its page", page.evaluate(BYTES_LOADED) / 1000, "KB")
        began = time.perf_counter()
        follow(page, "Trajectory")
        wait_for(page, ".line")
        report("then its trajectory", (time.perf_counter() - began) * 1000, "ms")
        report_memory("with that session open", site)


def many_sessions(browser, site):
    site.script(*[say(REPLY, pieces=1200, pace=0.05)] * SESSIONS)
    with site.serve(), site.client() as client, open_page(browser, site) as page:
        for _ in range(SESSIONS):
            id = client.post("/api/sessions", json={"model": LISTED_MODEL}).json()["id"]
            client.post(f"/api/sessions/{id}/messages", json={"text": "Talk."})
        page.goto(f"{site.url}/session/{id}")
        wait_for(page, ".live-reply strong")
        page.evaluate(TIME_KEYS)
        page.locator("textarea").press_sequentially("Typing all the while. " * 3, delay=60)
        delays, streaming = page.evaluate("delays"), page.locator(".sidebar .spinner").count()
        report(
            f"key to frame, {streaming} sessions streaming: median", statistics.median(delays), "ms"
        )
        report("95th percentile", statistics.quantiles(delays, n=20)[-1], "ms")
        report_memory("meanwhile", site)


if __name__ == "__main__":
    with chromium() as browser:
        for trial in (launch, long_session, many_sessions):
            with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
                site.env |= {"OPENAI_API_KEY": "sk-unused", "OPENAI_BASE_URL": site.model.url}
                trial(browser, site)
