// Tokens, cost and cache hits step by step, where they went, and why the cache missed.

import { fill, h, svg } from "../dom.js";
import { count, dollars, percent, whole } from "../format.js";
import { serverMessage, t } from "../language.js";
import { get, sessionPath } from "../server.js";

const MAX_BARS = 200;
const SHARES = {
  section: t("System prompt"),
  schema: t("Tool schema"),
  context: t("Context"),
  user: t("User"),
  reply: t("Reply"),
  result: t("Result"),
  side: t("Side request"),
  subagent: t("Subagent"),
};

/** `series` are `[name, colour, value]`, each drawn over the one before. */
function plot(title, steps, series, format, { onSelect, isMarked, top }) {
  const [, , highest] = series[0];
  const size = Math.ceil(steps.length / MAX_BARS);
  const standOut = (group) =>
    group.find(isMarked) ?? group.reduce((a, b) => (highest(b) > highest(a) ? b : a));
  const shown = Array.from({ length: Math.ceil(steps.length / size) }, (_, index) =>
    standOut(steps.slice(index * size, (index + 1) * size)),
  );
  const limit = top ?? (Math.max(...shown.map(highest)) || 1);
  const bar = (step, x) => {
    const rect = (height, attributes) =>
      svg("rect", { x: x + 0.1, width: 0.8, y: 100 - height, height, ...attributes });
    const words = [
      t("Turn {turn}, step {step}", step),
      ...series.map(([name, , value]) => `${name}: ${format(value(step))}`),
    ];
    return svg(
      "g",
      { onclick: () => onSelect(step.seq) },
      svg("title", {}, words.join("\n")),
      rect(100, { class: isMarked(step) ? "miss" : "backdrop" }),
      series.map(([, colour, value]) =>
        rect((100 * value(step)) / limit, { style: { fill: colour } }),
      ),
    );
  };
  const legend =
    series.length > 1 &&
    series.map(([name, colour]) => h("small.key", h("i", { style: { background: colour } }), name));
  const chart = svg(
    "svg",
    {
      viewBox: `0 0 ${Math.max(shown.length, 12)} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": title,
    },
    shown.map(bar),
  );
  return h(
    "figure.box",
    h("figcaption.row", h("strong.grow", title), legend),
    h("small", t("Top of the scale: {value}", { value: format(limit) })),
    chart,
  );
}

function plots(steps, options) {
  const pale = "color-mix(in srgb, var(--accent) 35%, var(--page))";
  const tokens = [
    [t("Total"), "var(--violet)", (step) => step.input + step.output],
    [t("Input"), "var(--accent)", (step) => step.input],
    [t("Cached"), pale, (step) => step.cached],
  ];
  const costs = [[t("Cost"), "var(--teal)", (step) => step.cost ?? 0]];
  const hits = [[t("Cache hits"), "var(--good)", (step) => step.cached / step.input || 0]];
  return h(
    ".plots",
    plot(t("Tokens"), steps, tokens, count, options),
    steps.some((step) => step.cost != null) && plot(t("Cost"), steps, costs, dollars, options),
    plot(t("Cache hits"), steps, hits, percent, { ...options, top: 1 }),
  );
}

function table(headings, rows) {
  const cell = (tag) => (content, index) => h(tag, { class: index > 2 && "right" }, content);
  return h(
    ".table",
    h(
      "table",
      h("tr", headings.map(cell("th"))),
      rows.map((row) => h("tr", row.map(cell("td")))),
    ),
  );
}

export async function showUsage(element, records, onSelect) {
  const { requests, usage, usd, shares, misses } = await get(sessionPath(records.session, "/cost"));
  const steps = records.all.filter((record) => record.kind === "assistant" && record.input != null);
  const key = ({ turn, step }) => `${turn}.${step}`;
  const missed = new Set(misses.map(key));
  const byStep = new Map(steps.map((step) => [key(step), step]));
  const total = (name, value) => h(".box", h("small", name), h("strong", value));
  const plotted = steps.reduce((sum, step) => sum + step.input + step.output, 0);
  const unplotted = usage.input_tokens + usage.output_tokens - plotted;
  const missRow = (miss) => {
    const open = h(
      "button.link",
      { onclick: () => onSelect(byStep.get(key(miss))?.seq) },
      t("Turn {turn}, step {step}", miss),
    );
    return [open, serverMessage(miss.cause), miss.plugin, whole(miss.tokens)];
  };
  const shareRow = (share) => [
    SHARES[share.kind],
    share.name,
    share.plugin,
    whole(share.tokens),
    dollars(share.usd),
  ];
  fill(
    element,
    h(
      ".totals",
      total(t("Requests"), whole(requests)),
      total(t("Input tokens"), count(usage.input_tokens)),
      total(t("Output tokens"), count(usage.output_tokens)),
      total(t("Cache hits"), percent(usage.cached_tokens / usage.input_tokens || 0)),
      total(t("Cost"), dollars(usd)),
    ),
    steps.length && plots(steps, { onSelect, isMarked: (step) => missed.has(key(step)) }),
    unplotted > 0 &&
      h(
        "small",
        t("The bars add up to {plotted} tokens. Subagents and other requests used {rest} more.", {
          plotted: whole(plotted),
          rest: whole(unplotted),
        }),
      ),
    h("h3", t("Cache misses")),
    misses.length
      ? table(
          [t("Step"), t("Cause"), t("Plugin"), t("Tokens")],
          misses.slice(0, MAX_BARS).map(missRow),
        )
      : h("p.muted", t("Each request began with all of the one before.")),
    shares.length && [
      h("h3", t("Where the tokens went")),
      table([t("Kind"), t("Name"), t("Plugin"), t("Tokens"), t("Cost")], shares.map(shareRow)),
    ],
  );
}
