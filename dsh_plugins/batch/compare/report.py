"""Shows a comparison as a table, and as an HTML page that needs no other file."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

from dsh_core.wording import printable
from dsh_hookspecs import Json
from dsh_plugins.batch.compare.comparison import Comparison, Difference, Standing
from dsh_plugins.batch.results import dollars
from dsh_plugins.kit.tables import table

HEAD = ("Variant", "Passed", "Rate", "95% interval", "Cost/pass", "Cache hits", "Steps", "Time")
_FORMATS: dict[str, Callable[[float], str]] = {
    "cost": dollars,
    "steps": "{:.1f}".format,
    "time": "{:.1f} s".format,
}


def as_text(comparison: Comparison) -> str:
    lines = [table(HEAD, *map(_row, comparison.standings))]
    for title, findings in _verdicts(comparison).items():
        lines += ["", f"{title}:", *(f"  {finding}" for finding in findings)]
    if notes := list(_notes(comparison)):
        lines += ["", *notes]
    return printable("\n".join(lines))


def as_html(comparison: Comparison) -> str:
    import jinja2

    standings, runs = comparison.standings, Counter(comparison.ids)
    passes = [
        Counter(id for id, score in zip(comparison.ids, s.scores, strict=True) if score.passed)
        for s in standings
    ]
    source = Path(__file__).with_name("report.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    return page.render(
        head=HEAD,
        rows=map(_row, standings),
        verdicts=_verdicts(comparison),
        notes=_notes(comparison),
        standings=standings,
        plots=filter(None, (_plot(comparison, measure) for measure in _FORMATS)),
        tasks=[(id, count, [passed[id] for passed in passes]) for id, count in runs.items()],
    )


def _row(standing: Standing) -> tuple[str, ...]:
    runs, hits = len(standing.scores), standing.cache_hit_rate
    return (
        standing.name,
        f"{standing.passes}/{runs}",
        f"{standing.passes / runs:.0%}",
        "{:.0%} to {:.0%}".format(*standing.interval),
        dollars(standing.cost_per_pass) if standing.passes else "no pass",
        "unknown" if hits is None else f"{hits:.0%}",
        *(_FORMATS[measure](fmean(standing.values(measure))) for measure in ("steps", "time")),
    )


def _verdicts(comparison: Comparison) -> dict[str, list[str]]:
    verdicts: dict[str, list[str]] = {}
    for difference in comparison.differences:
        title = f"{difference.variant} against {comparison.standings[0].name}"
        verdicts.setdefault(title, []).append(_finding(difference))
    return verdicts


def _finding(difference: Difference) -> str:
    _, measure, change, p = difference
    if measure in _FORMATS:
        size = f"{_FORMATS[measure](abs(change))} a run"
    else:
        size = f"{abs(change) * 100:.1f} points"
    direction = "higher" if change > 0 else "lower"
    amount = f"{direction} by {size}"
    if not re.search("[1-9]", size):
        amount = f"very slightly {direction}" if change else "the same"
    verdict = "within noise" if difference.is_noise else "beyond noise"
    return f"{measure}: {amount}, {verdict} ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})"


def _notes(comparison: Comparison) -> Iterator[str]:
    if comparison.unchecked:
        yield f"Tasks without `verify`: {comparison.unchecked}. They pass if the agent just ends."
    if comparison.unmatched:
        yield f"Runs left out until they are done under every variant: {comparison.unmatched}."
    for name, scores in comparison.standings:
        if errors := sum(score.outcome == "error" for score in scores):
            yield f"Runs of {name} that ended in an error, and count as failed: {errors}."


def _plot(comparison: Comparison, measure: str) -> Json | None:
    """Place a dot for each run and a mark for the mean, on a scale from 0 to 1."""
    series = [(standing, standing.values(measure)) for standing in comparison.standings]
    if not (top := max(max(values, default=0) for _, values in series)):
        return None
    rows = [
        {
            "name": standing.name,
            "label": _FORMATS[measure](fmean(values)) if values else "unknown",
            "mean": fmean(values) / top if values else None,
            "dots": [(v / top, s.passed) for v, s in zip(values, standing.scores, strict=False)],
        }
        for standing, values in series
    ]
    title = f"{measure.capitalize()} of a run"
    return {"title": title, "top": _FORMATS[measure](top), "rows": rows}
