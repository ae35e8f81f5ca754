"""`dsh trust`: lists, trusts or stops trusting the files of a project that can run code."""

from argparse import ArgumentParser, Namespace

from dsh_core.wording import printable
from dsh_hookspecs.trust import Trust
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, plugin


@plugin
class TrustCommand(Service):
    name = "app"
    ctx: Context = inject()
    trust: Trust = inject()

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", nargs="?", default=".", help="the project (default: here)")
        group = parser.add_mutually_exclusive_group()
        group.add_argument("--list", action="store_true", help="only show what there is")
        group.add_argument("--revoke", action="store_true", help="trust none of it any longer")

    async def main(self, args: Namespace) -> int:
        folder = (self.ctx.launch.cwd / args.folder).resolve()
        if args.revoke:
            await self.trust.revoke(folder)
            print(printable(f"Nothing in {folder} is trusted now."))
            return 0
        if not folder.is_dir():
            raise ConfigError(f"{folder} is not a folder. Name the project's folder.")
        if not (files := self.trust.files(folder)):
            print(printable(f"{folder} has no patch, hooks or MCP servers to trust."))
            return 0
        if not args.list:
            await self.trust.grant(folder, files)
        for file in files:
            scripts = f" (with {', '.join(file.scripts)})" if file.scripts else ""
            print(printable(f"{file.state if args.list else 'trusted':<9}{file.name}{scripts}"))
        return 0
