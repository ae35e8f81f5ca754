// The modes: which one new sessions get, and the user's own files.

import { h, onChange, refill } from "../dom.js";
import { openInEditor } from "../editor.js";
import { t } from "../language.js";
import { confirmDanger, dialog, field } from "../overlays.js";
import { api, get, post, topics } from "../server.js";
import { list, menuButton, named } from "./widgets.js";

const textOf = async (name) => (await get("/modes")).find((mode) => mode.name === name)?.own?.text;

/** Without `before`, it makes a new mode. */
function editMode({ title, name, text, before = undefined }, done) {
  const nameInput = h("input", { required: true, pattern: "[a-z][a-z0-9\\-]*", value: name });
  const rows = h("textarea.mono", { rows: 14, wrap: "off", spellcheck: "false", value: text });
  const content = [
    before === undefined && field(t("Name"), nameInput),
    field(t("Rows"), rows, t("The first comment describes it. New sessions get your changes.")),
  ];
  const submit = async () => {
    try {
      await post("/modes", { name: nameInput.value, text: rows.value, before });
    } catch (error) {
      if (error.code === "CHANGED") before = await textOf(name);
      throw error;
    }
    await done();
  };
  dialog({ title, content, action: t("Save"), submit });
}

function modeRow({ name, summary, shipped, own, copy }, isDefault, done) {
  const remove = () =>
    confirmDanger(
      shipped ? t("Delete your changes to {name}?", { name }) : t("Delete {name}?", { name }),
      t("Delete"),
      () => api("DELETE", `/modes/${encodeURIComponent(name)}`).then(done),
      !shipped && t("Sessions of this mode can then be read, but not continued."),
    );
  const edit = async () => {
    const text = await textOf(name);
    editMode({ title: name, name, text, before: text }, done);
  };
  const duplicate = () =>
    editMode({ title: t("Copy of {name}", { name }), name: `my-${name}`, text: copy }, done);
  const makeDefault = () => post("/default-mode", { name });
  const more = menuButton(t("Mode actions"), [
    !isDefault && { label: t("Make it the default"), icon: "check", run: makeDefault },
    { label: t("Make a copy"), icon: "copy", run: duplicate },
    own && { label: t("Edit"), icon: "edit", run: edit },
    own && { label: t("Open in your editor"), icon: "open", run: () => openInEditor(own.path) },
    own && { label: t("Delete"), icon: "trash", danger: true, run: remove },
  ]);
  const badges = [
    isDefault && h("span.badge.good", t("Default")),
    own && h("span.badge", shipped ? t("Changed by you") : t("Yours")),
  ];
  return h(".setting", { "data-mode": name }, named(name, badges, h("small", t(summary))), more);
}

export default function (element, { subscribe }) {
  async function draw() {
    const modes = await get("/modes");
    const rows = modes.map((mode) => modeRow(mode, mode.name === topics.setup.mode, draw));
    refill(element, h("h2", t("Modes")), list(rows));
  }
  subscribe("setup", onChange(draw));
}
