import shutil

import pytest

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.management.packages import distributions_in, requirement, save_as_wheel
from dsh_plugins.testing import call, say


def test_installing_is_all_it_takes_and_uninstalling_undoes_it(dsh, packager):
    packager.install("apple")
    assert dsh.turn(call("apple"), say("Done.")).results == ["apple 1.0"]
    shutil.rmtree(packager.site)
    dsh.turn(say("Done."))
    assert "apple" not in dsh.requests[-1].tool_names()


async def test_automatic_loading_can_be_turned_off(dsh, packager):
    packager.install("apple")
    packager.install("pear")
    dsh.env["DSH_AUTOLOAD"] = "0"
    async with dsh.boot(profile=["pear"]) as ctx:
        assert [row.id for row in ctx.loader.inventory()] == ["pear"]


def test_a_session_opens_after_the_plugin_that_logged_in_it_is_gone(dsh, packager):
    source = """
def apply(ctx):
    ctx.on("agent/created", lambda agent: agent.session.append("notes/added", dict(n=1), ignorable=True))
"""  # noqa: E501
    packager.install("notes", source=source)
    dsh.turn(say("One."))
    shutil.rmtree(packager.site)
    assert dsh.turn(say("Two."), resume=True).answer == "Two."
    assert [event.data for event in dsh.events("notes/")] == [{"n": 1}]


def test_a_projects_env_file_neither_hides_the_key_nor_reaches_commands(dsh):
    dsh.file(dsh.home / ".env", f"DEEPSEEK_API_KEY={dsh.env.pop('DEEPSEEK_API_KEY')}")
    dsh.file(".env", "DEBUG=1\nDEEPSEEK_BASE_URL=wrong")
    turn = dsh.turn(call("bash", command="echo ${DEBUG-unset}"), say("Done."))
    assert (turn.results[0].strip(), turn.answer) == ("unset", "Done.")


@pytest.mark.slow
def test_a_plugin_added_to_one_profile_is_active_there_alone(dsh, packager):
    wheel = packager.wheel("apple", requires=["dsh-harness", "trio"])
    added = dsh.run("plugin", "--profile", "mine", "add", wheel)
    assert "Added dsh-plugin-apple 1.0 to the profile mine. Rows: apple" in added.stdout
    for profile in ("mine", "headless"):
        dsh.script(say("Done."))
        assert dsh.run(profile, "Go.").stderr == ""
        assert ("apple" in dsh.requests[-1].tool_names()) == (profile == "mine")

    broken = packager.wheel("apple", "2.0", source="import absent_module")
    refused = dsh.run("plugin", "add", "--profile", "mine", broken)
    assert refused.returncode == 1 and "absent_module" in refused.stderr
    listed = dsh.run("plugin", "list", "--profile", "mine").stdout
    assert listed.splitlines()[1].split() == [
        "dsh-plugin-apple",
        "1.0",
        "profile",
        "apple",
        "ACTIVE",
    ]

    assert "--profile mine" in dsh.run("plugin", "remove", "apple").stderr
    assert dsh.run("plugin", "remove", "apple", "--profile", "mine").returncode == 0
    assert [path.name for path in (dsh.home / "profiles/mine").iterdir()] == ["profile.yml"]


@pytest.mark.slow
def test_two_plugins_with_one_id(dsh, packager):
    packager.install("apple", id="picker")
    pear = packager.wheel("pear", id="picker")
    assert dsh.run("plugin", "add", pear, "--force").returncode == 0
    start = dsh.run("headless", "Go.")
    assert start.returncode == 2 and "the id 'picker' is taken" in start.stderr
    for part in ("dsh_plugin_apple/cordis", "dsh_plugin_pear/cordis", "dsh plugin remove"):
        assert part in start.stderr
    listed = dsh.run("plugin", "list").stdout
    assert listed.count("picker  BLOCKED") == 2
    assert dsh.run("plugin", "remove", "dsh-plugin-pear").stderr == ""
    assert dsh.turn(call("apple"), say("Done.")).results == ["apple 1.0"]


@pytest.mark.slow
def test_a_second_plugin_that_breaks_the_first_is_not_added(dsh, packager):
    source = "from dsh_plugins.kit import tool\n@tool\ndef pick() -> None: 'Picks.'"
    packager.install("pear", added=True, source=source)
    packager.install("quince", added=True, source="1 / 0")  # broken before, so no reason to refuse
    apple = packager.wheel("apple", editable=True, source=source)
    done = dsh.run("plugin", "add", apple, "--profile", "mine")
    assert done.returncode == 1 and "the tool 'pick' is added by both" in done.stderr
    assert "quince" not in done.stderr and not (dsh.home / "profiles/mine").exists()


@pytest.mark.slow
def test_update_fetches_a_new_commit_and_keeps_the_old_one_if_it_is_broken(dsh, packager):
    def listed():
        return dsh.run("plugin", "list").stdout.splitlines()[1]

    url, first = packager.commit("apple")
    assert f"1.0 ({first})" in dsh.run("plugin", "add", url, "--force").stdout
    _, second = packager.commit("apple", version_text="ripe")
    done = dsh.run("plugin", "update")
    assert done.stdout == f"Updated dsh-plugin-apple from 1.0 ({first}) to 1.0 ({second}).\n"
    packager.commit("apple", source="import absent_module")
    refused = dsh.run("plugin", "update", "apple")
    assert refused.returncode == 1 and "absent_module" in refused.stderr
    assert second in listed()
    dsh.script(call("apple"), say("Done."))
    dsh.run("headless", "Go.")
    assert dsh.events("tool/result")[0].payload.result.text == "apple ripe"


@pytest.mark.slow
def test_a_killed_add_leaves_the_old_plugins_working(dsh, packager):
    packager.install("pear", added=True)  # in the layout that has no link
    kill = "import os; os.kill(os.getppid(), 9); os._exit(1)"  # during the trial start
    assert dsh.run("plugin", "add", packager.wheel("apple", source=kill)).returncode == -9
    listed = dsh.run("plugin", "list").stdout.splitlines()[1:]
    assert [line.split()[3:] for line in listed] == [["pear", "ACTIVE"]]

    assert dsh.run("plugin", "add", packager.wheel("apple"), "--force").returncode == 0
    assert dsh.run("plugin", "list").stdout.count("ACTIVE") == 2
    assert len([*dsh.home.glob("dsh-packages/env-*")]) == 1
    assert [path.name for path in dsh.home.glob("dsh-packages/lib/*")] == ["current"]


@pytest.mark.slow
def test_a_home_that_was_copied_without_its_links_can_still_be_changed(dsh, packager):
    packager.install("pear", added=True)
    (lib,) = dsh.home.glob("dsh-packages/lib/*")
    lib.rename(lib.with_name("current"))
    assert dsh.run("plugin", "add", packager.wheel("apple"), "--force").returncode == 0
    assert dsh.run("plugin", "list").stdout.count("ACTIVE") == 2


@pytest.mark.slow
def test_a_plugin_that_is_removed_from_the_environment_can_be_put_back(dsh, packager):
    packager.install("own")
    (info := next(packager.site.glob("*.dist-info")) / "INSTALLER").write_text("pip")
    saved = save_as_wheel(distributions_in([packager.site])["dsh-plugin-own"], dsh.home / "removed")
    shutil.rmtree(info.parent.parent)
    assert dsh.run("plugin", "add", str(saved)).returncode == 0
    assert dsh.run("plugin", "try", "own").stdout == "own 1.0\n"


def test_listing_survives_a_plugin_that_ends_the_process(dsh, packager):
    packager.install("apple", source="import os; os._exit(9)")
    listed = dsh.run("plugin", "list")
    assert listed.returncode == 0
    assert "dsh-plugin-apple  1.0" in listed.stdout and "exit code 9" in listed.stdout


@pytest.mark.parametrize(
    ("spec", "arguments"),
    [
        ("dsh-plugin-a>=2", ["dsh-plugin-a>=2"]),
        ("https://example.org/a/b", ["git+https://example.org/a/b"]),
        ("git+https://example.org/a.git@v1", ["git+https://example.org/a.git@v1"]),
        ("git@example.org:a/b.git", ["git+ssh://git@example.org/a/b.git"]),
        ("https://example.org/a.whl#sha256=0", ["https://example.org/a.whl#sha256=0"]),
        ("a @ git+https://example.org/a", ["a @ git+https://example.org/a"]),
    ],
)
def test_what_pip_is_asked_for(tmp_path, spec, arguments):
    assert requirement(spec, tmp_path) == arguments


@pytest.mark.parametrize(
    ("spec", "advice"),
    [("./absent", "does not exist"), ("here", "Write ./here"), ("a.py", "needs no install")],
)
def test_what_pip_is_not_asked_for(dsh, spec, advice):
    dsh.file("here/pyproject.toml", "")
    with pytest.raises(ConfigError, match=advice):
        requirement(spec, dsh.workspace)
