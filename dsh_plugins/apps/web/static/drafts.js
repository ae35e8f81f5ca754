// What the user has typed or attached and not yet sent. It outlasts a reload.

import { prefer, preference } from "./language.js";

/** A value that belongs to this browser tab alone. */
export const tabValue = (name, fallback) =>
  JSON.parse(sessionStorage.getItem(`dsh.${name}`)) ?? fallback;

export function setTabValue(name, value) {
  if (value == null) sessionStorage.removeItem(`dsh.${name}`);
  else sessionStorage.setItem(`dsh.${name}`, JSON.stringify(value));
}

/** Each tab has its own draft. One that has none yet starts from the latest of any tab. */
export const draftOf = (name, fallback) => tabValue(name, preference(name, fallback));

export function saveDraft(name, value) {
  const wasLatest = JSON.stringify(preference(name)) === JSON.stringify(draftOf(name));
  try {
    if (value.length || wasLatest) prefer(name, value.length ? value : null);
    setTabValue(name, value);
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error; // a huge text can still be sent
  }
}

/** Fills a form in as the user left it, and saves it as they type. */
export function keepFields(form, name) {
  const fields = [...form.querySelectorAll("input, textarea")];
  const property = (field) => (["radio", "checkbox"].includes(field.type) ? "checked" : "value");
  const read = (field) => field[property(field)];
  tabValue(name, []).forEach((value, index) => (fields[index][property(fields[index])] = value));
  form.addEventListener("input", () => setTabValue(name, fields.map(read)));
  return form;
}

const finished = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;

/** Makes one request to the store of attached files, which are too large for `localStorage`. */
export async function fileStore(request) {
  if (!database) {
    const opening = indexedDB.open("dsh");
    opening.onupgradeneeded = () => opening.result.createObjectStore("files", { keyPath: "id" });
    database = finished(opening);
  }
  return finished(request((await database).transaction("files", "readwrite").objectStore("files")));
}

export async function forgetDraft(session) {
  for (const id of draftOf(`files.${session}`, [])) await fileStore((store) => store.delete(id));
  for (const name of [`draft.${session}`, `files.${session}`]) prefer(name, null);
}
