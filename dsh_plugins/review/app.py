"""`dsh review [--base REF]`: reviews a change, and prints the findings."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.metering import Spend
from dsh_hookspecs.session_query import SessionQuery
from dsh_plugins.kit import ConfigError, Context
from dsh_plugins.kit.flags import choices_of
from dsh_plugins.kit.redaction import redacted
from dsh_plugins.review import formats
from dsh_plugins.review.findings import SEVERITIES, Report
from dsh_plugins.review.repository import Git
from dsh_plugins.review.reviewers import Review, base_checkout

inject = ("agents", "meter", "scratch")
provides = ("app",)
FINDINGS_EXIT_CODE = 3
_LIMIT_EXIT_CODE = 4
_FORMATS = {"text": formats.as_text, "sarif": formats.as_sarif, "github": formats.as_github}
_NOT_FOR_A_REVIEW = (
    *("verify", "verify_attempts", "verify_timeout", "protect", "best_of", "escalate"),
    *("output_schema", "writable", "plan", "mode"),
)


def apply(ctx: Context) -> None:
    ctx.on("cli/options", _add_flags, trylast=True)
    ctx.provide("app", ReviewApp(ctx))


def _add_flags(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if action.dest in (*_NOT_FOR_A_REVIEW, "permission", "no_network", "trust"):
            action.help = SUPPRESS
    add = parser.add_argument_group("the review").add_argument
    add("focus", nargs="*", help="what to pay special attention to")
    help = "review everything since HEAD left this branch (default: the uncommitted changes)"
    add("--base", metavar="REF", help=help)
    help = "how to print the findings (default: text)"
    add("--format", choices=["json", *_FORMATS], default="text", help=help)
    help = f"exit with code {FINDINGS_EXIT_CODE} if a finding is at least this severe"
    add("--fail-on", choices=SEVERITIES, type=str.lower, help=help)


class ReviewApp:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def main(self, args: Namespace) -> int:
        for name in _NOT_FOR_A_REVIEW:
            if getattr(args, name, None):
                flag = name.replace("_", "-")
                raise ConfigError(f"--{flag} does not apply to a review. Leave it out.")
        report, spend = await self._review(args)
        if args.format == "json":
            text = formats.as_json(report, {"tokens": spend.tokens, "cost": spend.cost})
        else:
            text = _FORMATS[args.format](report)
        print(redacted(self._ctx, text), flush=True)
        if failure := report.failure:
            self._ctx.notice(f"the review is incomplete. {failure.code}: {failure.message}")
            return _LIMIT_EXIT_CODE if failure.kind == "limit" else 1
        fails = args.fail_on and any(finding.reaches(args.fail_on) for finding in report.findings)
        return FINDINGS_EXIT_CODE if fails else 0

    async def _review(self, args: Namespace) -> tuple[Report, Spend]:
        ctx = self._ctx
        git = Git(str(ctx.launch.cwd), ctx.launch.env)
        change = await git.read_change(args.base)
        if not change.files:
            return Report([], [], change.skipped), Spend()
        async with base_checkout(ctx, git, change) as base:
            choices = choices_of(args) | {"permission": "read-only", "checkpoints": False}
            lead = await ctx.agents.start(AgentOptions(str(base), choices=choices))
            try:
                if query := ctx.get(SessionQuery):
                    query.rename(lead.id, f"Review of {change.top}")
                report = await Review(ctx, lead, change, base, " ".join(args.focus)).run()
                return report, ctx.meter.run(lead)
            finally:
                await lead.close()
