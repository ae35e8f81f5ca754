import pytest

from dsh_hookspecs.errors import ConfigError


async def ids(dsh, profile):
    async with dsh.boot(profile=profile) as ctx:
        return [row.id for row in ctx.loader.inventory() if row.state == "ACTIVE"]


@pytest.mark.parametrize("name", ["mine", "headless"])
async def test_a_profile_is_made_from_a_shipped_one(dsh, name):
    shipped = await ids(dsh, "headless")
    dsh.file(dsh.home / f"profiles/{name}/profile.yml", "extends: headless")
    dsh.file(dsh.home / f"profiles/{name}/cordis.patch.yml", "- {id: tool-bash, disabled: true}")
    assert await ids(dsh, name) == [id for id in shipped if id != "tool-bash"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("extends: hedless", "Did you mean 'headless'"),
        ("extends: headless\nbundels: [a]", "Did you mean 'bundles'"),
        ("extends: HEADLESS", "Did you mean 'headless'"),
        ("bundles: base", "must be a list"),
        ("bundles: [bse]", "Did you mean 'base'"),
        ("extends: headless\nlayers: some", "layers must be"),
        ("", "extends: headless"),
    ],
)
async def test_a_bad_profile_says_why(dsh, text, advice):
    dsh.file(dsh.home / "profiles/mine/profile.yml", text)
    with pytest.raises(ConfigError, match=advice):
        await ids(dsh, "mine")
