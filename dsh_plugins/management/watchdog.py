"""Names a plugin whose blocking call holds up the whole harness."""

from dsh_core import Context, Fiber
from dsh_core.profiles import HARNESS


def apply(ctx: Context) -> None:
    """Start to sample once a plugin from outside dsh loads. Until then this costs nothing."""
    rows: dict[str, str] = {}

    def note(fiber: Fiber) -> None:
        package = fiber.definition.package if fiber.definition else ""
        if package and package not in HARNESS and fiber.id and fiber.open:
            if not rows:
                from dsh_plugins.management.sampler import sampling

                ctx.effect(lambda: sampling(rows, ctx.notice))
            rows[package] = fiber.label

    ctx.on("internal_status", note)
    for fiber in ctx.root.fiber.walk():
        note(fiber)
