// Menus, dialogs and toasts.

import { button, h, icon, rememberFocus } from "./dom.js";
import { t } from "./language.js";

const MARGIN = 8;

export function toast(text, kind = "", link = null) {
  const toasts =
    document.querySelector(".toasts") ??
    document.body.appendChild(h(".toasts", { popover: "manual" }));
  const note = h(
    ".toast",
    { role: kind ? "alert" : "status", class: kind, onclick: () => note.remove() },
    text,
    link,
  );
  toasts.append(note);
  toasts.hidePopover(); // shown anew, so that it lies over an open dialog
  toasts.showPopover();
  setTimeout(() => note.remove(), kind || text.length > 40 ? 9000 : 2500);
}

export async function copy(text) {
  await navigator.clipboard.writeText(text);
  toast(t("Copied"));
}

export function popover(anchor, content) {
  const panel = h(".popover", { popover: "auto" }, content);
  panel.addEventListener("toggle", (event) => event.newState === "closed" && panel.remove());
  document.body.append(panel);
  panel.showPopover();
  const [from, size] = [anchor, panel].map((element) => element.getBoundingClientRect());
  const fitsBelow = from.bottom + size.height + 2 * MARGIN < innerHeight;
  const left = from.left > innerWidth * 0.7 ? from.right - size.width : from.left;
  panel.style.top = `${Math.max(MARGIN, fitsBelow ? from.bottom + 4 : from.top - size.height - 4)}px`;
  panel.style.left = `${Math.max(MARGIN, Math.min(left, innerWidth - size.width - MARGIN))}px`;
  return panel;
}

/** Entries are `{label, run, icon?, hint?, checked?, danger?}`, or a string for a heading. */
export function menu(anchor, entries) {
  const item = (entry) => {
    const onclick = () => {
      panel.hidePopover();
      anchor.focus();
      return entry.run();
    };
    return h(
      "button.menu-item",
      { role: "menuitem", class: entry.danger && "danger", onclick },
      entry.icon && icon(entry.icon),
      h("span.grow", entry.label, entry.hint && h("small", entry.hint)),
      entry.checked && icon("check"),
    );
  };
  const rows = entries
    .filter(Boolean)
    .map((entry) => (entry.label ? item(entry) : h(".menu-title", entry)));
  const items = rows.filter((row) => row.matches("button"));
  const onkeydown = (event) => {
    if (event.key === "Tab") {
      panel.hidePopover();
      anchor.focus();
    }
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    items.at((items.indexOf(document.activeElement) + step) % items.length).focus();
  };
  const panel = popover(anchor, h("div", { role: "menu", onkeydown }, rows));
  (items.find((row) => row.querySelector(".icon-check")) ?? items[0])?.focus();
}

/** Stays open while `submit` fails. Resolves to whether it was submitted. */
export function dialog({ title, content = null, action = "", danger = false, submit = null }) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (box.ariaBusy) return; // a double click must not do it twice
    box.ariaBusy = true;
    try {
      await submit?.(new FormData(event.target));
      box.close("done");
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      box.ariaBusy = null;
    }
  };
  const buttons = h(
    ".actions",
    button(action ? t("Cancel") : t("Close"), () => box.close()),
    action && h("button.button", { class: danger ? "danger" : "primary" }, action),
  );
  const box = h(
    "dialog",
    { "aria-label": title },
    h("form", { onsubmit }, h("h2", title), content, problem, buttons),
  );
  const restoreFocus = rememberFocus();
  let isEdited = false;
  box.addEventListener("input", ({ target }) => (isEdited ||= target.type !== "checkbox"));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || !isEdited || !action) return;
    event.preventDefault();
    problem.textContent = t("You have unsaved changes. Choose Cancel to discard them.");
  });
  document.body.append(box);
  box.showModal();
  return new Promise((resolve) =>
    box.addEventListener("close", () => {
      box.remove();
      if (document.activeElement === document.body) restoreFocus();
      resolve(box.returnValue === "done");
    }),
  );
}

/** Asks before something that cannot simply be taken back. `notes` say what follows from it. */
export function confirmDanger(title, action, submit, ...notes) {
  const content = notes.map((note) => (typeof note === "string" ? h("p.muted", note) : note));
  return dialog({ title, content, action, danger: true, submit });
}

export function askText({ title, value = "", action = t("Save"), submit, lines = 0, note = "" }) {
  const input = h(lines ? "textarea" : "input", {
    value,
    rows: lines,
    required: true,
    "aria-label": title,
  });
  return dialog({
    title,
    content: [note && h("p.muted", note), input],
    action,
    submit: () => submit(input.value),
  });
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}
