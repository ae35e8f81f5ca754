"""`dsh plugin`. It loads no installed plugin, so it works while one of them is broken."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from dsh_core import Loader
from dsh_core.profiles import BUNDLES, PLUGINS, bundle_ids, patch_of
from dsh_hookspecs.marketplaces import Marketplaces
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, plugin
from dsh_plugins.management.installing import HARNESS, Plugins
from dsh_plugins.management.marketplace_command import MarketplaceCommands, is_marketplace_id
from dsh_plugins.management.trial_start import DEFAULT_PROFILE

_NEXT_STEPS = """\
Made {folder}. Next:
  dsh plugin add ./{folder}
  dsh plugin try {tool} name=Ada --watch"""


@plugin
class PluginCommand(Service):
    name = "app"
    ctx: Context = inject()
    loader: Loader = inject()
    marketplaces: Marketplaces = inject()

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        profile_help = "only this profile; by default plugins are for all"
        parser.add_argument("--profile", metavar="NAME", help=profile_help)
        actions = parser.add_subparsers(dest="action", metavar="ACTION")

        def action(name: str, summary: str) -> ArgumentParser:
            inner = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
            inner.add_argument("--profile", metavar="NAME", default=SUPPRESS, help=profile_help)
            return inner

        add = action("add", "install a plugin, if a trial start with it succeeds")
        help = "a Python package's name, ./path or git URL, or NAME@MARKETPLACE"
        add.add_argument("specs", nargs="+", metavar="SPEC", help=help)
        help = "a setting of a marketplace's plugin; may be repeated"
        add.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=help)
        help = f"what a new --profile is made from (default: {DEFAULT_PROFILE})"
        add.add_argument("--from", dest="base", default=DEFAULT_PROFILE, help=help)
        update = action("update", "fetch newer versions, from where each plugin was added")
        update.add_argument("names", nargs="*", metavar="NAME", help="default: all plugins")
        for inner in (add, update):
            inner.add_argument("--force", action="store_true", help="skip the trial start")
            help = "accept what a marketplace's plugin runs, without a question"
            inner.add_argument("-y", "--yes", action="store_true", help=help)
        help = "add, list, update or remove marketplaces of Claude Code or Codex plugins"
        market = actions.add_parser("marketplace", help=help, description=help)
        verbs = ("add", "list", "update", "remove")
        market.add_argument("verb", nargs="?", choices=verbs, default="list")
        help = "for add: OWNER/REPO, a git URL or a folder; otherwise a marketplace's name"
        market.add_argument("word", nargs="?", default="", metavar="SOURCE|NAME", help=help)
        action("remove", "uninstall a plugin").add_argument("names", nargs="+", metavar="NAME")
        action("list", "show each plugin's version, rows and state")
        new = actions.add_parser("new", help="make the package dsh-plugin-NAME in this folder")
        new.add_argument("name", metavar="NAME")
        help = "the folder or git URL from which its tests install dsh (default: this dsh's)"
        new.add_argument("--harness", metavar="SOURCE", help=help)
        call = action("try", "call a tool through all guards and hooks, with no model")
        call.add_argument("tool", metavar="TOOL")
        call.add_argument("arguments", nargs="*", metavar="NAME=VALUE")
        call.add_argument("--watch", action="store_true", help="call it again after each edit")

    async def main(self, args: Namespace) -> int:
        launch, patches = self.ctx.launch, self.loader.patches
        plugins = Plugins(launch, args.profile, patches)
        market = MarketplaceCommands(self.marketplaces)
        match args.action:
            case "add":
                ids = [spec for spec in args.specs if is_marketplace_id(spec)]
                if ids and args.profile:
                    raise ConfigError(f"{ids[0]} is for all profiles. Leave out --profile.")
                if args.set and len(ids) != 1:
                    raise ConfigError("--set is for one plugin of a marketplace. Name just one.")
                if packages := [spec for spec in args.specs if spec not in ids]:
                    await plugins.add(packages, base=args.base, force=args.force)
                return await market.add(ids, args.set, yes=args.yes)
            case "update":
                everything = [plugin.id for plugin in self.marketplaces.installed()]
                found = market.installed_among(args.names or ([] if args.profile else everything))
                code = await market.update([*found.values()], yes=args.yes)
                packages = [name for name in args.names if name not in found]
                if packages or not (args.names or (found and not plugins.packages.requested())):
                    code |= await plugins.update(packages, force=args.force)
                return code
            case "remove":
                found = market.installed_among(args.names)
                for id in dict.fromkeys(found.values()):
                    self.marketplaces.remove(id)
                    print(f"Removed {id}.")
                if packages := [name for name in args.names if name not in found]:
                    await plugins.remove(packages)
            case "marketplace":
                await market.manage(args.verb, args.word)
            case "new":
                from dsh_plugins.management.scaffold import scaffold

                project = scaffold(args.name, launch.cwd, args.harness, self._shipped_names())
                tool = project.name.removeprefix("dsh-plugin-").replace("-", "_")
                print(_NEXT_STEPS.format(folder=project.name, tool=tool))
            case "try":
                from dsh_plugins.management.try_tool import try_tool

                profile, words = args.profile or DEFAULT_PROFILE, [args.tool, *args.arguments]
                return await try_tool(profile, patches, launch, words, watch=args.watch)
            case _:
                await plugins.show(*market.lines())
        return 0

    def _shipped_names(self) -> set[str]:
        entries = self.loader.installed.entries
        bundles = [entry for entry in entries(BUNDLES) if entry.distribution == HARNESS]
        plugins = [entry for entry in entries(PLUGINS) if entry.distribution == HARNESS]
        rows = [id for bundle in bundles for id in bundle_ids(patch_of(bundle))]
        return {*rows, *(entry.name for entry in bundles + plugins)}
