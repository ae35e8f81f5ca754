"""What the browser downloads of a session."""

import zipfile
from io import BytesIO

from dsh_plugins.testing import call, say
from web_support import Site


def test_a_zip_masks_the_projects_secrets_in_every_log(tmp_path):
    secret = "Xk9mMADEUP7zzzz"
    with Site(tmp_path) as site:
        site.file(".env", f"DB_PASSWORD={secret}\n")
        site.script(call("subagent", prompt=f"Try {secret}."), say("Refused."), say("It is wrong."))
        assert site.run("headless", f"Why is {secret} refused?").returncode == 0
        with site.serve(), site.client() as client:
            download = client.get(f"/api/sessions/{site.logs[-1].parent.name}/export")
    with zipfile.ZipFile(BytesIO(download.content)) as archive:
        logs = [archive.read(name).decode() for name in archive.namelist()]
    assert [(secret in log, "MASKED" in log) for log in logs] == [(False, True)] * 2
