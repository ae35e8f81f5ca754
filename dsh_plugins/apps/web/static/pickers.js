// The controls for a session's model, permission and plan mode.

import { h, icon } from "./dom.js";
import { t } from "./language.js";
import { askText, confirmDanger, menu } from "./overlays.js";
import { go } from "./router.js";
import { topics } from "./server.js";

export const PRESETS = {
  "read-only": {
    label: t("Read only"),
    hint: t("Reads files, and asks before any change"),
    icon: "eye",
  },
  "workspace-write": {
    label: t("Workspace write"),
    hint: t("Changes files in the workspace, and asks before anything else"),
    icon: "shield",
  },
  "danger-full-access": {
    label: t("Full access"),
    hint: t("No sandbox: anything that you can do"),
    icon: "alert",
  },
};

const EFFORTS = {
  default: t("default"),
  off: t("off"),
  minimal: t("minimal"),
  low: t("low"),
  medium: t("medium"),
  high: t("high"),
  max: t("max"),
};
const effortName = (effort) => EFFORTS[effort] ?? effort;

export function chip(name, label, text, open, kind) {
  const attributes = {
    type: "button",
    class: kind,
    title: label,
    "aria-label": `${label}: ${text}`,
    "data-key": label,
  };
  const element = h(
    "button.chip",
    { ...attributes, onclick: () => open(element) },
    name && icon(name),
    h("span.clip", text),
    icon("down"),
  );
  return element;
}

function confirmPreset(preset, submit) {
  if (preset !== "danger-full-access") return submit();
  const warning = t(
    "The agent can then read your keys, change any file of yours and approve its own requests.",
  );
  const consent = h(
    "label.row",
    h("input", { type: "checkbox", required: true }),
    t("I understand"),
  );
  return confirmDanger(
    t("Turn the sandbox off?"),
    t("Turn it off"),
    submit,
    h("p", warning),
    consent,
  );
}

function modelMenu(anchor, state, choose) {
  const models = topics.setup.models.filter(({ id, ready }) => ready || id === state.model);
  const efforts = models.find(({ id }) => id === state.model)?.efforts ?? [];
  const effort = (name) => ({
    label: effortName(name),
    checked: name === (state.effort ?? "default"),
    run: () => choose({ effort: name }),
  });
  const another = () =>
    askText({
      title: t("Model"),
      note: t("Write it as PROVIDER/ID."),
      value: state.model,
      submit: (model) => choose({ model, effort: "default" }),
    });
  const effortMenu = () =>
    menu(anchor, [t("Reasoning effort"), ...["default", ...efforts].map(effort)]);
  menu(anchor, [
    t("Model"),
    ...models.map(({ id, ready }) => ({
      label: id,
      hint: !ready && t("Needs a key"),
      checked: id === state.model,
      run: () => choose({ model: id, effort: "default" }),
    })),
    { label: t("Another model…"), icon: "edit", run: another },
    efforts.length && {
      label: t("Reasoning effort"),
      hint: effortName(state.effort),
      icon: "spark",
      run: effortMenu,
    },
    { label: t("Providers and keys"), icon: "settings", run: () => go("/settings/models") },
  ]);
}

/** `choose` is given what the user changes: `model`, `effort`, `permission` or `plan`. */
export function pickers(state, choose) {
  const preset = ([permission, about]) => ({
    ...about,
    checked: permission === state.permission,
    run: () => confirmPreset(permission, () => choose({ permission })),
  });
  const presetMenu = (anchor) => menu(anchor, Object.entries(PRESETS).map(preset));
  const current = PRESETS[state.permission];
  const danger = state.permission === "danger-full-access" && "bad";
  const effort = state.effort && state.effort !== "default" ? ` · ${effortName(state.effort)}` : "";
  const plan = {
    type: "button",
    "aria-pressed": String(Boolean(state.plan)),
    "data-key": "plan",
    "aria-label": t("Plan"),
    title: t("Plan first, and change nothing until you approve"),
    onclick: () => choose({ plan: !state.plan }),
  };
  return [
    current && chip(current.icon, t("Permission"), current.label, presetMenu, danger),
    topics.setup.plan && h("button.chip", plan, icon("list"), h("span", t("Plan"))),
    h(".grow"),
    state.model &&
      chip(null, t("Model"), state.model.replace(/^[^/]*\//, "") + effort, (anchor) =>
        modelMenu(anchor, state, choose),
      ),
  ];
}
