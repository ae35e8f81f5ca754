// One row of the conversation for each kind of item.

import { diffStat } from "../diff.js";
import {
  button,
  fill,
  fold,
  h,
  icon,
  iconButton,
  onChange,
  summaryButton,
  trusted,
} from "../dom.js";
import { count, duration } from "../format.js";
import { serverMessage, t } from "../language.js";
import { askText, copy, dialog } from "../overlays.js";
import { go, sessionUrl } from "../router.js";
import { get, post, sessionPath, subscribe, topics, url } from "../server.js";
import { outlet, partsOf } from "../slots.js";
import { defaultCard, isQuestion } from "./cards.js";
import { canShowFiles, linkPaths, showFile } from "./paths.js";
import { confirmRewind } from "./rewind.js";
import { turn } from "./turn_end.js";

/** The icon and the verb for each kind of action. */
const ACTIONS = {
  read: ["file", t("Read")],
  search: ["search", t("Search")],
  edit: ["edit", t("Edit")],
  execute: ["terminal", t("Run")],
  fetch: ["globe", t("Fetch")],
  delegate: ["agent", t("Delegate")],
  think: ["list"],
  switch_mode: ["list", t("Plan")],
};

export function prose(html) {
  const element = trusted(".prose", html);
  for (const block of element.querySelectorAll("pre"))
    block.append(iconButton("copy", t("Copy"), () => copy(block.textContent)));
  return element;
}

function images({ seq, images: total = 0 }, session) {
  const thumbnail = (_, index) => {
    const picture = () =>
      h("img", { src: url(sessionPath(session, `/images/${seq}/${index}`)), alt: t("Image") });
    return h(
      "button.thumbnail",
      { onclick: () => dialog({ title: t("Image"), content: picture() }) },
      picture(),
    );
  };
  return total && h(".thumbnails", Array.from({ length: total }, thumbnail));
}

const note = (name, label, detail, content, open) =>
  fold(
    ".step",
    [icon(name), h("span.verb", label), h("span.clip", detail), icon("right")],
    content,
    open,
  );
const textBlock = (text) => () => h("pre.code.box", text);
const reasoning = (text) =>
  text && note("spark", t("Thinking"), text.slice(0, 200), () => h("p.reasoning", text));

/** The outcome is shown in the row, since a toast would cover its button. */
function rewound({ undo }, { session, signal }) {
  const takeBack = !undo && button(t("Undo"), () => confirmRewind(session), "quiet");
  const label = undo ? t("The rewind was undone") : t("Rewound to here");
  const outcome = h("small.outcome", { role: "status" });
  subscribe("session/rewound", (text) => (outcome.textContent = text), signal);
  return h(".rewound", h(".row", icon("rewind"), label, takeBack), outcome);
}

function user(item, { session }) {
  const submit = async (text) => {
    const { choices, mode } = topics["session/state"];
    const body = { ...choices, mode, seq: item.seq, text };
    const { id } = await post(sessionPath(session, "/resend"), body);
    go(sessionUrl(id));
  };
  const explanation = t("It is sent in a fork of this session. Files stay as they are.");
  const edit = () =>
    askText({
      title: t("Edit and resend"),
      note: explanation,
      value: item.text,
      lines: 6,
      action: t("Send"),
      submit,
    });
  return h(
    ".user",
    images(item, session),
    item.files.map((name) => h(".attachment", icon("file"), h("span.clip", name))),
    item.text && h(".bubble", item.text),
    h(
      ".row-actions",
      iconButton("copy", t("Copy"), () => copy(item.text)),
      item.opens && [
        iconButton("edit", t("Edit and resend"), edit),
        iconButton("rewind", t("Rewind to here"), () => confirmRewind(session, item.turn)),
      ],
    ),
  );
}

function status(call) {
  const { end, error, meta, approval, cutOff, diff } = call;
  if (!end && (approval === "asked" || isQuestion(call)))
    return h("span.badge.warn", t("Needs you"));
  if (!end) return h("span.spinner");
  if (cutOff) return h("span.badge.warn", t("Stopped"));
  if (approval === "rejected") return h("span.badge.warn", t("Rejected"));
  if (meta.timedOut) return h("span.badge.bad", t("Timed out"));
  if (meta.exitCode) return h("span.badge.bad", t("Exit {code}", { code: meta.exitCode }));
  if (error) return h("span.badge.bad", t("Failed"));
  return diff && diffStat([diff]);
}

function tool(call, { session, signal }) {
  const ownCard = () => partsOf("tool-card").find(({ id }) => id === call.name);
  const [name, verb = call.name] = ACTIONS[call.action.kind] ?? ["plug"];
  const title = ownCard()?.title ?? call.name;
  const summary = [
    icon(isQuestion(call) ? "question" : name),
    h("span.verb", { title: call.name }, title === call.name ? verb : t(title)),
    h(
      "span.clip",
      { class: !isQuestion(call) && !["agent", "list"].includes(name) && "mono" },
      call.summary,
    ),
    icon("right"),
    h(".grow"),
    call.path &&
      canShowFiles() &&
      summaryButton("eye", t("Show the file"), () => showFile(call.path)),
    ["once", "always"].includes(call.approval) && h("span.badge.wide-only", t("Approved")),
    status(call),
    call.took >= 1000 && !isQuestion(call) && h("small.wide-only", duration(call.took)),
  ];
  const body = () => {
    const card = h(".box");
    const show = outlet(card, { session, call }, signal);
    const choose = () => {
      const part = ownCard();
      show(part);
      if (!part) fill(card, defaultCard(call));
    };
    subscribe("parts", choose, signal);
    return [card, images(call, session)];
  };
  const element = fold(
    ".step.tool",
    summary,
    body,
    Boolean(call.diff || (!call.end && call.output)),
  );
  element.classList.toggle("nested", call.nested);
  return element;
}

function subagent({ label, text, end, failed, child, took, activity }) {
  const open = child && h("a.button.quiet", { href: sessionUrl(child) }, t("Open its session"));
  const state = !end ? h("span.spinner") : failed && h("span.badge.bad", t("Failed"));
  const summary = [
    icon("agent"),
    h("span.verb", t("Subagent")),
    h("span.clip", label),
    !end && activity && h("small.clip.mono.activity", activity),
    icon("right"),
    h(".grow"),
    open,
    state,
    took >= 1000 && h("small.wide-only", duration(took)),
  ];
  const body = () => {
    const below = h(".subtree");
    if (child)
      get(sessionPath(child, "/subagents")).then((items) => fill(below, items.map(subagent)));
    return [textBlock(text || t("Working"))(), below];
  };
  return fold(".step.subagent", summary, body);
}

/** A request that failed, with the time that it took. */
function failedRequest(name, label, { took, summary, text }) {
  const detail = took ? `${t("Took {time}", { time: duration(took) })} · ${summary}` : summary;
  return note(name, label, detail, textBlock(text ?? summary));
}

function retry(item, { signal }) {
  const { end, delay } = item;
  const label = h("span");
  const countDown = () => {
    const left = Math.ceil((end + delay - Date.now()) / 1000) * 1000;
    label.textContent =
      left > 0
        ? t("Retry in {time}", { time: duration(left) })
        : t("Retry after {time}", { time: duration(delay) });
    if (left > 0 && !signal.aborted) setTimeout(countDown, 250);
  };
  countDown();
  return failedRequest("clock", label, item);
}

const ROWS = {
  user,
  tool,
  turn,
  subagent,
  retry,
  rewind: rewound,
  assistant: (item, { session }) => {
    const element = h(".assistant", reasoning(item.reasoning), item.html && prose(item.html));
    linkPaths(element, session);
    return element;
  },
  context: (item) =>
    item.label === "schedule"
      ? note("clock", t("Schedule"), item.text.split("\n\n")[1], textBlock(item.text))
      : note("file", t("Context"), item.label, textBlock(item.text)),
  command: (item) =>
    note(
      "terminal",
      item.label,
      item.summary,
      textBlock(item.text ? serverMessage(item.text) : item.end ? t("Done") : t("Working")),
      true,
    ),
  hook: (item) =>
    note("plug", t("Hook"), `${item.label}: ${item.summary}`, textBlock(item.text || item.summary)),
  failure: (item) => failedRequest("alert", t("Request failed"), item),
  fallback: (item) => failedRequest("alert", t("Another model took over"), item),
  compaction: (item) => {
    const sizes = item.tokens.map(count).join(" → ");
    return note(
      "archive",
      item.end ? t("Context compacted") : t("Compacting the context…"),
      sizes,
      textBlock(item.summary || sizes),
    );
  },
};

export const row = (item, place) => ROWS[item.kind](item, place);

/** Sets the children from an index on. Those that are the same stay, and so does a selection. */
function setBlocks(element, from, html) {
  const blocks = [...trusted("div", html).children];
  let kept = 0;
  while (blocks[kept]?.isEqualNode(element.children[from + kept] ?? null)) kept++;
  while (element.children.length > from + kept) element.lastChild.remove();
  element.append(...blocks.slice(kept));
  return blocks.length;
}

/** The reply that is being written. */
export function liveReply(signal) {
  const [thought, text, activity] = [h("p.reasoning.live"), h(".prose"), h("span")];
  const working = h(".working", { role: "status" }, h("span.spinner"), activity);
  const element = h(".live-reply", { hidden: true }, h(".tail", thought), text, working);
  const say = onChange((words) => fill(activity, words));
  let [start, startBlocks] = ["", 0];
  const draw = () => {
    const { html = "", reasoning: thinking, calling } = topics["session/reply"] ?? {};
    const newStart = topics["session/reply-start"] ?? "";
    if (newStart !== start) startBlocks = setBlocks(text, 0, (start = newStart));
    setBlocks(text, startBlocks, html);
    thought.textContent = html ? "" : thinking;
    say(calling ? t("Preparing a call") : thinking && !html ? t("Thinking") : t("Working"));
  };
  for (const topic of ["session/reply", "session/reply-start"]) subscribe(topic, draw, signal);
  subscribe("session/state", ({ status }) => (element.hidden = status !== "running"), signal);
  return element;
}
