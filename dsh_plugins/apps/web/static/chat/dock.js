// The strips around the message box: goal, todos, background work, the queue and the gauge.

import { facts, fold, h, icon, iconButton, onChange, refill, svg } from "../dom.js";
import { count, dollars, duration, percent, whole } from "../format.js";
import { t } from "../language.js";
import { askText, dialog, popover } from "../overlays.js";
import { sessionUrl } from "../router.js";
import { get, post, sessionPath, subscribe } from "../server.js";

const PHASES = {
  active: t("Active"),
  paused: t("Paused"),
  blocked: t("Blocked"),
  complete: t("Done"),
};

function goalBar({ objective, phase, reason }, act) {
  const change = (action, fields) => act("/goal", { action, ...fields });
  const edit = () =>
    askText({
      title: t("Goal"),
      value: objective,
      lines: 4,
      submit: (objective) => change("edit", { objective }),
    });
  return h(
    ".strip.row",
    icon("goal"),
    h("span.clip.grow", { title: objective }, objective),
    h(
      "span.badge",
      { class: { complete: "good", blocked: "warn" }[phase], title: reason },
      PHASES[phase],
    ),
    phase === "active" && iconButton("pause", t("Pause"), () => change("pause")),
    ["paused", "blocked"].includes(phase) &&
      iconButton("play", t("Resume"), () => change("resume")),
    iconButton("edit", t("Edit"), edit),
    iconButton("close", t("Clear the goal"), () => change("clear")),
  );
}

const MARKS = { completed: "done", in_progress: "clock", pending: "circle" };
export const todoRow = ({ content, status }) =>
  h(".row.todo", { class: status }, icon(MARKS[status]), content);

function todoList(todos, open) {
  const done = todos.filter(({ status }) => status === "completed").length;
  const current = todos.find(({ status }) => status === "in_progress")?.content ?? t("Todos");
  const summary = [
    icon("list"),
    h("span.clip", current),
    icon("right"),
    h(".grow"),
    h("small", `${done}/${todos.length}`),
  ];
  return fold(".strip", summary, () => todos.map(todoRow), open);
}

function background({ jobs, children }, session, act, open) {
  const isBusy = ({ status }) => status === "running";
  const state = (work) =>
    isBusy(work) ? h("span.spinner") : icon(work.status === "failed" ? "alert" : "done");
  const showOutput = async ({ id, label }) => {
    const { text } = await get(sessionPath(session, `/jobs/${id}`));
    dialog({ title: label, content: h("pre.code.box", text || t("(no output)")) });
  };
  const job = (job) =>
    h(
      ".row",
      state(job),
      h("span.clip.grow.mono", job.label),
      h("small", job.outcome),
      iconButton("terminal", t("Show the output"), () => showOutput(job)),
      isBusy(job) && iconButton("stop", t("Stop the job"), () => act(`/jobs/${job.id}/kill`)),
    );
  const child = (child, isOwn = true) => {
    const submit = (text) => act(`/subagents/${child.id}`, { text });
    const line = h(
      ".row",
      state(child),
      h("a.clip.grow", { href: child.session && sessionUrl(child.session) }, child.label),
      child.tokens && h("small", t("{n} tokens", { n: count(child.tokens) })),
      isOwn &&
        iconButton("send", t("Send it a message"), () =>
          askText({ title: child.label, lines: 4, action: t("Send"), submit }),
        ),
      isOwn &&
        isBusy(child) &&
        iconButton("stop", t("Stop the subagent"), () => act(`/subagents/${child.id}`)),
    );
    return [line, child.children.length && h(".subtree", child.children.map(descendant))];
  };
  const descendant = (entry) => child(entry, false);
  const running = [...jobs, ...children].filter(isBusy).length;
  const summary = [
    icon("agent"),
    t("Jobs and subagents"),
    icon("right"),
    h(".grow"),
    running && h("small", t("{n} running", { n: running })),
  ];
  return fold(
    ".strip",
    summary,
    () => [children.map((entry) => child(entry)), jobs.map(job)],
    open,
  );
}

function queued({ id, text, gist, steering, held }, act) {
  const change = (fields) => act(`/queue/${id}`, fields);
  const edit = () =>
    askText({ title: t("Edit"), value: text, lines: 4, submit: (text) => change({ text }) });
  return h(
    ".strip.row.queued",
    h("span.badge", held ? t("Not sent") : steering ? t("Steering") : t("Queued")),
    h("span.clip.grow", gist),
    held
      ? iconButton("send", t("Send the waiting messages"), () => act("/release"))
      : !steering && iconButton("send", t("Steer now"), () => change({ text, steer: true })),
    iconButton("edit", t("Edit"), edit),
    iconButton("trash", t("Remove"), () => change({})),
  );
}

export function dock(session, signal) {
  const act = (path, body) => post(sessionPath(session, path), body);
  const strips = [
    [({ goal }) => goal, (goal) => goalBar(goal, act)],
    [({ todos }) => todos.length && todos, todoList],
    [
      ({ jobs, children }) => jobs.length + children.length && { jobs, children },
      (work, open) => background(work, session, act, open),
    ],
    [({ queue }) => queue.length && queue, (queue) => queue.map((message) => queued(message, act))],
  ];
  const strip = ([pick, draw]) => {
    const element = h(".dock-part");
    const update = onChange((value) =>
      refill(element, value && draw(value, element.firstChild?.open)),
    );
    subscribe("session/state", (state) => update(pick(state)), signal);
    return element;
  };
  return h(".dock", strips.map(strip));
}

function totals(usage) {
  const { parts, turns, steps, input, output, cached, cost, firstTokenMs, tokensPerSecond } = usage;
  const [used, size] = usage.window;
  const share = (name, index) => [`· ${name}`, parts && `≈ ${count(parts[index])}`];
  return h(
    ".stack",
    facts([
      [t("Context"), `${whole(used)} / ${whole(size)}`],
      ...[t("System prompt"), t("Tools"), t("Messages")].map(share),
      [t("Turns"), whole(turns)],
      [t("Steps"), whole(steps)],
      [t("Input tokens"), whole(input)],
      [t("Output tokens"), whole(output)],
      [t("Cache hits"), input ? percent(cached / input) : null],
      [t("First token"), firstTokenMs == null ? null : duration(firstTokenMs)],
      [t("Speed"), tokensPerSecond && t("{n} tokens/s", { n: Math.round(tokensPerSecond) })],
      [t("Cost"), dollars(cost)],
    ]),
  );
}

export function gauge(signal) {
  const element = h(".gauge");
  const draw = onChange((usage) => {
    const share = Math.min(1, usage.window[0] / usage.window[1] || 0);
    const circle = (attributes) =>
      svg("circle", { cx: 8, cy: 8, r: 6, pathLength: 1, ...attributes });
    const ring = svg(
      "svg",
      { viewBox: "0 0 16 16", class: share > 0.8 ? "ring full" : "ring" },
      circle(),
      circle({ "stroke-dasharray": `${share} 1` }),
    );
    const words = [
      usage.window[1] && t("{share} of context", { share: percent(share) }),
      t("{n} tokens", { n: count(usage.input + usage.output) }),
      usage.cost != null && dollars(usage.cost),
    ];
    const onclick = ({ currentTarget }) => popover(currentTarget, totals(usage));
    refill(
      element,
      usage.input &&
        h("button", { "data-key": "gauge", onclick }, ring, words.filter(Boolean).join(" · ")),
    );
  });
  subscribe("session/state", (state) => draw(state.usage), signal);
  return element;
}
