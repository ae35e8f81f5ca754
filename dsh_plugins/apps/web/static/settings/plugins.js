// The live tree of plugins: their states, what they need and give, switches and config forms.

import { facts, fill, h, icon, onChange, refill, searchInput, throttle } from "../dom.js";
import { count, duration } from "../format.js";
import { pluginText, t } from "../language.js";
import { confirmDanger, field, toast } from "../overlays.js";
import { get, post } from "../server.js";
import { select } from "./widgets.js";

const STATES = {
  ACTIVE: ["good", t("Active")],
  DISABLED: ["", t("Off")],
  PENDING: ["warn", t("Waiting")],
  FAILED: ["bad", t("Failed")],
};

async function change(id, body) {
  const { deferred } = await post(`/plugins/${encodeURIComponent(id)}`, body);
  toast(deferred.length ? t("Saved. It takes effect when dsh web starts again.") : t("Saved"));
}

/** The control for a field, and whether what is typed in it is YAML. Empty means the default. */
function control({ type, default: fallback }, value) {
  const bare = type.replace(/ \| None$/, "");
  const shown = (given) =>
    given == null ? "" : typeof given === "string" ? given : JSON.stringify(given);
  const choices =
    bare === "bool"
      ? ["true", "false"]
      : /^Literal\['/.test(bare) && [...bare.matchAll(/'(.*?)'/g)].map((match) => match[1]);
  if (choices) {
    const options = {
      "": t("Default ({value})", { value: shown(fallback) }),
      ...Object.fromEntries(choices.map((name) => [name, name])),
    };
    return [select(options, shown(value)), bare === "bool"];
  }
  const [isText, isNumber] = [["str", "Path"].includes(bare), ["int", "float"].includes(bare)];
  const isLong = (!isText && !isNumber) || shown(value ?? fallback).includes("\n");
  const attributes = {
    value: shown(value),
    placeholder: shown(fallback),
    spellcheck: "false",
    inputmode: isNumber && "decimal",
  };
  return [h(isLong ? "textarea.mono" : "input", attributes), !isText];
}

function configForm({ id, name: plugin, fields, config }) {
  const inputs = fields.map((info) => {
    const [input, isYaml] = control(info, config[info.name]);
    return { ...info, input, isYaml, before: input.value };
  });
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const body = { values: {}, texts: {} };
    const changed = inputs.filter(({ input, before }) => input.value !== before);
    for (const { name, input, isYaml } of changed)
      body[isYaml && input.value ? "texts" : "values"][name] = input.value || null;
    problem.textContent = await change(id, body).then(
      () => "",
      (error) => error.message,
    );
    if (!problem.textContent) for (const entry of changed) entry.before = entry.input.value;
  };
  const labelled = ({ name, type, doc, expected, input }) => {
    const range = expected && t("Must be {expected}.", { expected: t(expected) });
    const hint = [pluginText(`${plugin}.${name}`, doc), range].filter(Boolean).join(" ");
    return field([name, " ", h("small.mono", type)], input, hint);
  };
  const element = h(
    "form.stack",
    { onsubmit },
    inputs.map(labelled),
    problem,
    h(".actions", h("button.button.primary", t("Save"))),
  );
  const isEdited = () => inputs.some(({ input, before }) => input.value !== before);
  return { element, isInUse: () => isEdited() || element.contains(document.activeElement) };
}

/** The facts about the tools of a row, a plugin or a server, and about what it adds to a request. */
export function additions({ tools = [], onDemand = [], tokens = 0 } = {}) {
  const size = tokens ? t("about {n} tokens", { n: count(tokens) }) : "";
  const listing = onDemand.length ? t("a line for each tool on demand") : "";
  return [
    [t("Tools"), tools.join(", ")],
    [t("Tools on demand"), onDemand.join(", ")],
    [
      t("Adds to a request"),
      [size, listing].filter(Boolean).join(", ") || t("No tools or prompt text"),
    ],
  ];
}

function details(row, rows) {
  const providerOf = (service) => rows.findLast((other) => other.provides.includes(service))?.id;
  const needs = row.inject.map((service) =>
    providerOf(service) && providerOf(service) !== service
      ? `${service} (${providerOf(service)})`
      : service,
  );
  const users = rows.filter((other) =>
    other.inject.some((service) => row.provides.includes(service)),
  );
  return h(
    ".stack",
    row.problem && h("p.problem", row.problem),
    facts([
      [t("Plugin"), row.name],
      [t("Does"), row.summary],
      ...(row.state === "ACTIVE" ? additions(row.adds) : []),
      [t("Needs"), needs.join(", ")],
      [t("Provides"), row.provides.join(", ")],
      [t("Needed by"), users.map((other) => other.id).join(", ")],
      [t("Set in"), row.origin],
      row.state === "ACTIVE" && [t("Loaded in"), duration(row.load_seconds * 1000)],
    ]),
  );
}

function heading(row) {
  const [tone, word] = STATES[row.state] ?? STATES.PENDING;
  const onclick = (event) => {
    const enabled = event.target.checked;
    const submit = () => change(row.id, { enabled });
    event.preventDefault();
    if (enabled || !row.guard) return submit();
    const note = t("It is marked as required, so it may be one that guards your files.");
    confirmDanger(t("Switch {name} off?", { name: row.id }), t("Turn it off"), submit, note);
  };
  const attributes = {
    type: "checkbox",
    role: "switch",
    "aria-label": row.id,
    checked: row.state !== "DISABLED",
    disabled: row.locked,
    onclick,
  };
  return [
    icon("right"),
    h("span.grow", h("strong", row.id), h("small.clip", row.summary)),
    row.fields.length && icon("settings"),
    h("span.badge", { class: `${tone} ${row.state.toLowerCase()}` }, word),
    h("input.switch", { ...attributes, "data-key": "switch" }),
  ];
}

/** A row that is updated in place, so that its form keeps its text, its refusal and the focus. */
function pluginRow(id) {
  const [summary, about, settings] = [h("summary"), h("div"), h("div")];
  const element = h(
    "details.plugin",
    { "data-row": id },
    summary,
    h(".folded.stack", about, settings),
  );
  let [row, rows, form, formOf] = [null, [], null, ""];
  const drawHeading = onChange(() => refill(summary, heading(row)));
  const drawBody = () => {
    if (!element.open) return;
    fill(about, details(row, rows));
    const wanted = JSON.stringify([row.fields, row.config]);
    if (wanted === formOf || form?.isInUse()) return;
    [form, formOf] = [row.fields.length ? configForm(row) : null, wanted];
    fill(settings, form?.element);
  };
  element.addEventListener("toggle", drawBody);
  const update = (next, all) => {
    [row, rows] = [next, all];
    const isMember = rows.some((group) => group.members.includes(id));
    element.classList.toggle("member", isMember);
    drawHeading(row.state, row.summary, row.locked, row.fields.length);
    drawBody();
  };
  const words = () =>
    [row.id, row.name, row.state, row.summary, row.provides, row.adds?.tools, row.adds?.onDemand]
      .join(" ")
      .toLowerCase();
  return { element, update, words };
}

export default function (element, { subscribe }) {
  const search = searchInput(t("Search plugins"));
  const [list, note, drawn] = [h(".box.list"), h("small"), new Map()];
  const filter = () => {
    for (const { words, element } of drawn.values())
      element.hidden = !words().includes(search.value.trim().toLowerCase());
  };

  async function load() {
    const [{ rows, file }, adds] = await Promise.all([get("/plugins"), get("/contributions")]);
    for (const row of rows) {
      if (!drawn.has(row.id)) drawn.set(row.id, pluginRow(row.id));
      const summary = pluginText(row.name, row.summary);
      drawn.get(row.id).update({ ...row, summary, adds: adds[row.id] }, rows);
    }
    const wanted = rows.map((row) => drawn.get(row.id).element);
    if (
      wanted.length !== list.children.length ||
      wanted.some((row, index) => row !== list.children[index])
    )
      fill(list, wanted);
    note.textContent = t("Changes are saved in {file}, and those to models in settings.yaml.", {
      file,
    });
    filter();
  }

  search.addEventListener("input", filter);
  fill(element, h(".stack", h("label.search", icon("search"), search), note, list));
  subscribe("plugins", throttle(load, 200));
}
