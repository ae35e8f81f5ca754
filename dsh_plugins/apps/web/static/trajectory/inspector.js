// All about one record: what it was, the request behind it, and its lines of the log.

import { diffView } from "../diff.js";
import { button, facts, fill, fold, h, icon, iconButton, refill, trusted } from "../dom.js";
import { clock, count, dollars, duration, percent, whole } from "../format.js";
import { t } from "../language.js";
import { copy } from "../overlays.js";
import { sessionUrl } from "../router.js";
import { get, sessionPath } from "../server.js";
import { kindBadge } from "./list.js";

const PAGE = 100;
const TEXTS = ["user", "context", "replacement", "failure", "retry", "fallback"];
const REQUESTS = ["assistant", "failure", "retry", "fallback"];
const GROUPS = {
  options: t("Model"),
  system: t("System prompt"),
  tools: t("Tools"),
  messages: t("Messages"),
};
const CHANGES = {
  added: ["good", t("New")],
  changed: ["warn", t("Changed")],
  removed: ["bad", t("Removed")],
};

const block = (text) => h("pre.code.box", { tabindex: 0 }, text);
const json = (value) => block(JSON.stringify(value, null, 2));
const section = (title, content) => content && h("section", h("h3", title), content);

function timing({ kind, start, first, end }) {
  const [waiting, working] =
    kind === "tool" ? [t("Waiting for you"), t("Working")] : [t("First token"), t("Writing")];
  return [
    [t("Started"), clock(start)],
    end > start && [t("Duration"), duration(end - start)],
    first && end && [waiting, duration(first - start)],
    first && end && [working, duration(end - first)],
  ];
}

function usage({ input, output, cached, cost }) {
  if (input == null) return [];
  return [
    [t("Input tokens"), whole(input)],
    [t("Cache hits"), `${whole(cached)} (${percent(cached / input || 0)})`],
    [t("Output tokens"), whole(output)],
    [t("Cost"), dollars(cost)],
  ];
}

function summary(record, { item, tool, events: [opening, closing] }) {
  const overview = facts([
    [t("Turn and step"), `${record.turn} · ${record.step}`],
    ...timing(record),
    ...usage(record),
    [t("Exit code"), item.meta?.exitCode?.toString()],
    [t("Wait before the retry"), item.delay == null ? null : duration(item.delay)],
    [t("Plugin"), tool?.source],
  ]);
  if (record.kind === "tool") {
    return [
      overview,
      section(t("Arguments"), json(item.arguments)),
      section(t("Diff"), item.diff && h(".box", diffView(item.diff))),
      section(t("Result"), item.text && block(item.text)),
      tool && fold(".part-of", [icon("right"), t("Schema")], () => json(tool)),
    ];
  }
  if (record.kind === "assistant") {
    return [
      overview,
      section(t("Thinking"), item.reasoning && block(item.reasoning)),
      section(t("Reply"), item.html && trusted(".prose", item.html)),
    ];
  }
  const child =
    item.child && h("a", { href: sessionUrl(item.child, "trajectory") }, t("Open its session"));
  return [
    overview,
    child,
    TEXTS.includes(record.kind) && item.text
      ? block(item.text)
      : [opening && json(opening.data), section(t("Result"), closing && json(closing.data))],
  ];
}

function partRow({ name, source, text, change, diff }, open) {
  const [tone, word] = CHANGES[change] ?? [];
  const heading = [
    icon("right"),
    h("span.clip", name),
    source && source !== name && h("span.badge.clip", { title: t("Where it comes from") }, source),
    h(".grow"),
    word && h("span.badge", { class: tone }, word),
    h("small", t("{n} chars", { n: count(text.length) })),
  ];
  return fold(
    ".part-of",
    heading,
    () => (open && diff ? h(".box", diffView(diff)) : block(text)),
    open,
  );
}

function partList(parts, open) {
  const rest = parts.slice(0, -PAGE);
  const more =
    rest.length && button(t("Show more"), () => more.replaceWith(partList(rest, open)), "quiet");
  return h(
    "div",
    more,
    parts.slice(-PAGE).map((part) => partRow(part, open)),
  );
}

function grouped(parts, open) {
  const group = ([name, title]) => {
    const own = parts.filter((part) => part.group === name);
    return section(title, own.length && partList(own, open));
  };
  return Object.entries(GROUPS).map(group);
}

function difference(changed) {
  if (!changed) return h("p.muted", t("This is the session's first request."));
  const onlyGrew = changed.every(({ group, change }) => group === "messages" && change === "added");
  const verdict = onlyGrew
    ? t("Only messages were added, so the cache can hold.")
    : t("An earlier part changed, so the cache is lost from there on.");
  return [
    h("p", { class: onlyGrew ? "good" : "bad" }, verdict),
    grouped(changed, changed.length <= 10),
  ];
}

export function inspector({ session, onClose }) {
  const [heading, tabs, body] = [h(".row"), h(".tabs"), h(".scroller.stack", { tabindex: 0 })];
  const element = h(
    "aside.inspector",
    { hidden: true, "aria-label": t("Inspector") },
    heading,
    tabs,
    body,
  );
  let [chosen, latest] = [t("Summary"), null];

  async function show(record) {
    const ticket = (latest = {});
    element.hidden = !record;
    if (!record) return;
    const path = sessionPath(session, `/records/${record.seq}`);
    const views = new Map([[t("Summary"), async () => summary(record, await get(path))]]);
    if (REQUESTS.includes(record.kind)) {
      views.set(t("Request"), async () => grouped(await get(`${path}/request`)));
      views.set(t("Difference"), async () => difference(await get(`${path}/difference`)));
    }
    views.set(t("Log"), async () => (await get(path)).events.map(json));
    const current = views.has(chosen) ? chosen : t("Summary");
    const tab = (name) =>
      h(
        "button",
        {
          "aria-current": name === current && "true",
          "data-key": name,
          onclick: () => ((chosen = name), show(record)),
        },
        name,
      );
    const link = iconButton("link", t("Copy a link to this event"), () => copy(location.href));
    refill(
      heading,
      kindBadge(record),
      h("strong.clip.grow", record.label),
      link,
      iconButton("close", t("Close"), onClose),
    );
    refill(tabs, [...views.keys()].map(tab));
    const content = await views
      .get(current)()
      .catch((error) => h("p.problem", error.message));
    if (ticket === latest) fill(body, content);
  }
  return { element, show };
}
