"""The pages and routes of `dsh web`, on a usual input and on ten times as much. Linux only."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from dsh_plugins.testing import call, say
from growth import FACTOR, report, seconds
from web import long_log, wait_for
from web_support import Site, Stream, chromium, open_page

PARAGRAPH = "Some **words** and `code` in a sentence that goes on for a while. " * 3 + "\n\n"


@contextlib.contextmanager
def visiting(browser, site):
    with site.serve(), site.client() as client, open_page(browser, site) as page:
        wait_for(page, ".composer")
        yield client, page


def getting(client, path, /, **query):
    return seconds(lambda: client.get(f"/api{path}", params=query).raise_for_status())


def opening(page, site, path, selector):
    def job():
        page.goto(site.url + path, wait_until="commit")
        wait_for(page, selector)

    return seconds(job, runs=1)


def server_seconds(site, job):
    """The processor time that the server takes meanwhile."""

    def used():
        fields = Path(f"/proc/{site.process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")

    before = used()
    job()
    return used() - before


def run_turn(client, id):
    with Stream(client, id) as stream:
        client.post(f"/api/sessions/{id}/messages", json={"text": "Work."}).raise_for_status()
        stream.wait("session/items", lambda news: any(i["kind"] == "turn" for i in news["items"]))


def long_session(browser, site, steps):
    id = long_log(site, steps)
    path = f"/sessions/{id}"
    with visiting(browser, site) as (client, page):
        wait_for(page, ".session-row")
        yield "open a session", opening(page, site, f"/session/{id}", ".turn-end")
        yield "open its trajectory", opening(page, site, f"/session/{id}/trajectory", ".line")
        rows = client.get(f"/api{path}/records").json()["rows"]
        last = max(seq for seq, kind, *_ in rows if kind == "assistant")
        yield "earlier messages", getting(client, f"{path}/items", before=last // 2)
        yield "inspect a call", getting(client, f"{path}/records/{last - 4}")
        yield "a step's request", getting(client, f"{path}/records/{last}/request")
        yield "its difference", getting(client, f"{path}/records/{last}/difference")
        yield "search its events", getting(client, f"{path}/matches", text="done")
        yield "its costs", getting(client, f"{path}/cost")
        yield "export its logs", getting(client, f"{path}/export")


def many_sessions(browser, site, count):
    id = long_log(site, 2)
    log = site.logs[-1]
    text = log.read_text()
    for number in range(1, count):
        copy = site.file(log.parents[1] / f"s{number}" / log.name, text.replace(id, f"s{number}"))
        os.utime(copy, (number, number))
    with visiting(browser, site) as (client, page):
        wait_for(page, ".session-row")
        yield "open the sidebar", opening(page, site, "/", ".session-row")
        yield "search the sessions", getting(client, "/search", text="done")
        time.sleep(2)
        yield "keep it current for 3 s (CPU)", server_seconds(site, partial(time.sleep, 3))


def posting(client, path, /, **body):
    return seconds(lambda: client.post(f"/api{path}", json=body).raise_for_status(), runs=1)


def make_repository(site):
    site.file(site.user_home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    for line in ("init -q", "add .", "commit -qm Begin --allow-empty"):
        subprocess.run(["git", *line.split()], cwd=site.workspace, env=site.env, check=True)


def big_diff(browser, site, files):
    make_repository(site)
    site.script(call("bash", command=f"seq {files * 50} | split -l 50 -a 4"), say("Done."))
    with visiting(browser, site) as (client, page):
        id = client.post("/api/sessions", json={}).json()["id"]
        path = f"/sessions/{id}"
        run_turn(client, id)
        yield "open the changes", opening(page, site, f"/session/{id}/changes", ".changed-file")
        page.goto("about:blank")
        first, *rest = client.get(f"/api{path}/changes").json()
        yield "revert a file", posting(client, f"{path}/revert", **first)
        yield "list a folder", getting(client, f"{path}/file")
        paths = [file["path"] for file in rest]
        yield "commit", posting(client, f"{path}/commit", message="Add", paths=paths)


def long_output(browser, site, lines):
    site.file("long.py", "value = compute(1, 'text')\n" * lines)
    site.script(call("bash", command="cat long.py"), say("Done."))
    with site.serve(), site.client() as client:
        id = client.post("/api/sessions", json={}).json()["id"]
        path = f"/sessions/{id}"
        yield "preview a file", getting(client, f"{path}/file", path="long.py")
        yield "live output (CPU)", server_seconds(site, partial(run_turn, client, id))

        def print_in_the_terminal():
            terminal, screen = f"/api{path}/terminal", {"version": 0, "scrolled": 0}
            client.post(terminal, json={"rows": 30, "columns": 80, "start": True})
            client.post(f"{terminal}/input", json={"text": "cat long.py\r"})
            while screen["scrolled"] < lines - 30:
                asked = {name: screen[name] for name in ("version", "scrolled")}
                screen = client.get(terminal, params=asked).json()

        yield "print in the terminal", seconds(print_in_the_terminal, runs=1)


def many_schedules(browser, site, count):
    with site.serve(), site.client() as client:
        path = f"/sessions/{client.post('/api/sessions').json()['id']}/schedules"
        adding = (posting(client, path, prompt="Check.", cron="0 9 * * *") for _ in range(count))
        yield "add schedules", sum(adding)
        yield "list schedules", getting(client, "/schedules")


def big_repository(browser, site, files):
    for number in range(files):
        site.file(f"part{number // 1000}/module{number // 20}/file{number}.py", "")
    make_repository(site)
    with site.serve(), site.client() as client:
        yield "complete @, the first key", seconds(partial(client.get, "/api/files"), runs=1)
        yield "complete @, the next", getting(client, "/files", text="file1")
        yield "start a session in a worktree", posting(client, "/sessions", worktree=True)
        folder = next(site.user_home.glob(".local/share/dsh/worktrees/*/*/"))
        site.file(folder / "new.py", "")
        path = f"/sessions/{site.logs[-1].parent.name}/worktree"
        yield "merge the worktree", posting(client, f"{path}/merge", message="Add")
        nothing = {"commits": [], "files": [], "ignored": []}
        yield "remove the worktree", posting(client, f"{path}/remove", **nothing)
        site.script(say("Done."))
        yield "headless --worktree", seconds(partial(site.run, "headless", "--worktree", "Hi."), 1)


def long_reply(browser, site, paragraphs):
    site.script(say(PARAGRAPH * paragraphs, pieces=paragraphs * 2, pace=0.004))
    with visiting(browser, site) as (client, page):
        id = client.post("/api/sessions", json={}).json()["id"]
        yield "stream a reply (CPU)", server_seconds(site, partial(run_turn, client, id))
        yield "open it", opening(page, site, f"/session/{id}", ".turn-end")


def many_settings(browser, site, count):
    rows = "".join(f"    - {{id: row{n}, name: ./idle.py}}\n" for n in range(count))
    site.file(site.user_home / "idle.py", "def apply(ctx): pass")
    site.patch(f"- insert:\n{rows}")
    models = ", ".join(f"m{number}" for number in range(count))
    site.settings(
        f"llm-pi-ai: {{providers: {{own: {{baseURL: '{site.model.url}', models: [{models}]}}}}}}"
    )
    for number in range(count // 10):
        site.file(site.home / f"modes/mode{number}.yml", "# A mode.\n[]\n")
    servers = {f"server{number}": {"command": "true"} for number in range(count // 10)}
    site.file(site.home / "mcp.json", json.dumps({"mcpServers": servers}))
    with visiting(browser, site) as (_, page):
        for name, shown in {
            "plugins": "[data-row]",
            "models": "[data-provider]",
            "modes": "[data-mode]",
            "extensions": "[data-extension]",
        }.items():
            yield f"settings: {name}", opening(page, site, f"/settings/{name}", shown)


def measured(scenario, browser, size):
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        return dict(scenario(browser, site, size))


if __name__ == "__main__":
    with chromium() as browser:
        for scenario, usual, unit in [
            (long_session, 500, "steps"),
            (many_sessions, 300, "sessions"),
            (big_diff, 200, "files"),
            (big_repository, 2000, "files"),
            (long_output, 1000, "lines"),
            (many_schedules, 5, "schedules"),
            (long_reply, 50, "paragraphs"),
            (many_settings, 50, "rows and models, and a tenth as many modes and servers"),
        ]:
            small, large = (measured(scenario, browser, size) for size in (usual, usual * FACTOR))
            for what in small:
                report(f"web: {what}", unit, usual, small[what], large[what])
