"""The arguments of `dsh session`."""

from argparse import ArgumentParser

from dsh_plugins.kit.flags import count, hide_agent_flags


def add_rewind_flags(parser: ArgumentParser) -> None:
    targets, add = parser.add_mutually_exclusive_group(), parser.add_argument
    targets.add_argument("--turn", type=count, metavar="N", help="default: the last")
    targets.add_argument("--undo", action="store_true", help="take the last rewind back")
    add("--dry-run", action="store_true", help="list every path that would change, and change none")
    add("--force", action="store_true", help="also restore the files that are listed as conflicts")
    help = "restore this path, whoever changed it; may be repeated"
    add("--force-path", action="append", default=[], metavar="PATH", help=help)
    help = "leave this path as it is; may be repeated"
    add("--keep", action="append", default=[], metavar="PATH", help=help)


def add_commands(parser: ArgumentParser) -> None:
    hide_agent_flags(parser)
    parser.set_defaults(json=False, all=False, limit=20, subagents=False)
    commands = parser.add_subparsers(dest="action", metavar="COMMAND")

    def command(name: str, help: str, *, of_one: bool = True, json: bool = False) -> ArgumentParser:
        sub = commands.add_parser(name, help=help, description=help, allow_abbrev=False)
        if of_one:
            about = "a session's id, or enough of its start or end (default: the newest here)"
            sub.add_argument("id", nargs="?", metavar="ID", help=about)
        if json:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    listing = command("list", "list the sessions of this folder", of_one=False, json=True)
    listing.add_argument(
        "--subagents", action="store_true", help="include the sessions of subagents"
    )
    search = command("search", "find words in messages and tool results", of_one=False, json=True)
    search.add_argument("words", nargs="+", metavar="WORD", help="all must be in one message")
    search.add_argument("--in", dest="within", metavar="ID", help="every match in that session")
    for sub in (listing, search):
        sub.add_argument("--all", action="store_true", help="include the sessions of every folder")
        sub.add_argument("--limit", type=count, default=20, metavar="N", help="default: 20")

    show = command("show", "print a conversation")
    views = show.add_mutually_exclusive_group()
    views.add_argument("--full", action="store_true", help="with whole results and all context")
    views.add_argument("--request", metavar="TURN.STEP", help="what the model was sent then")
    views.add_argument("--diff", action="store_true", help="what the agent did to the files")

    command("cost", "split tokens and money by source, and explain cache misses", json=True)

    fork = command("fork", "copy a session, and print the copy's id")
    fork.add_argument("--turn", type=count, metavar="N", help="the last turn to copy")

    help = "copy a conversation of Claude Code or Codex, to go on with it here"
    importing = command("import", help, of_one=False)
    help = "its file, or the start of its id (default: the newest of this folder)"
    importing.add_argument("source", nargs="?", default="", metavar="ID|FILE", help=help)
    importing.add_argument("--list", action="store_true", help="show those of this folder")

    add_rewind_flags(command("rewind", "take files and conversation back to the start of a turn"))

    replay = command("replay", "run a session, or an exported .jsonl, through today's plugins")
    replay.add_argument("--run-tools", action="store_true", help="in a scratch copy of the folder")
    replay.add_argument("--folder", metavar="DIR", help="default: the recorded one, else this one")
    replay.add_argument("--trust", action="store_true", help="use the folder's own patch and MCP")

    check = command("check", "compare a log with the requests that were sent, and repair damage")
    check.add_argument("--dry-run", action="store_true", help="report damage without repairing it")

    export = command("export", "write a session as Markdown, JSON lines or an HTML page")
    formats = ("markdown", "jsonl", "html")
    about = "default: by the file's ending, else markdown"
    export.add_argument("--format", choices=formats, type=str.lower, help=about)
    export.add_argument("-o", "--output", metavar="FILE", help="a new file (default: stdout)")

    command("rename", "give a session a title").add_argument("title", metavar="TITLE")

    delete = command("delete", "delete a session with its subagents")
    delete.add_argument("--yes", action="store_true", help="do not ask, if no ID is given")
