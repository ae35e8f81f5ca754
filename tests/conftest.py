import os

import pytest
from hypothesis import HealthCheck, settings

from dsh_core import open_kernel
from support import unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
async def ctx():
    """The root of an empty tree."""
    async with open_kernel() as kernel:
        yield kernel.ctx


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, dsh):
    """Runs a test once in each sandbox."""
    from dsh_plugins.execution.backends import landlock

    if request.param == "landlock" and landlock.abi() < landlock.MINIMUM_ABI:
        unavailable("Landlock")
    if request.param == "bubblewrap" and os.system("bwrap --ro-bind / / true 2>/dev/null"):
        unavailable("bubblewrap")
    dsh.patch(f"- {{id: sandbox, merge: {{backend: {request.param}}}}}")
    return request.param


@pytest.fixture
async def agent(dsh):
    async with dsh.agent() as agent:
        yield agent
