// The files of a message that is not yet sent.

import { fill, h, icon, iconButton } from "./dom.js";
import { draftOf, fileStore, saveDraft } from "./drafts.js";
import { t } from "./language.js";

const MAX_FILES = 20;
const MAX_BYTES = 32 * 1024 * 1024;

const dataUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

export const encoded = ({ name, data }) => ({ name, data: data.split(",")[1] ?? "" });

export function attachments(draft, onChange) {
  const element = h(".attachments");
  let attached = [];
  const all = () => attached;
  const ids = () => attached.map(({ id }) => id);
  const remove = (...gone) => {
    set(attached.filter((file) => !gone.includes(file)));
    for (const { id } of gone) fileStore((store) => store.delete(id));
  };
  const chip = (file) =>
    h(
      ".attachment",
      file.data.startsWith("data:image/") ? h("img", { src: file.data, alt: "" }) : icon("file"),
      h("span.clip", file.name),
      iconButton("close", t("Remove"), () => remove(file)),
    );

  function set(files) {
    attached = files;
    saveDraft(draft, ids());
    fill(element, files.map(chip));
    onChange();
  }

  /** Takes files that have been read already: each has a `name`, a `size` and a `data` URL. */
  async function keep(files) {
    await loaded;
    const added = files.map((file) => ({ ...file, id: crypto.randomUUID() }));
    try {
      await Promise.all(added.map((file) => fileStore((store) => store.put(file))));
    } finally {
      set([...attached, ...added]);
    }
  }

  async function add(chosen) {
    const files = [...all(), ...chosen];
    if (files.length > MAX_FILES || files.reduce((sum, file) => sum + file.size, 0) > MAX_BYTES)
      throw new Error(t("A message can have up to 20 files, with 32 MiB in total."));
    const read = async (file) => ({ name: file.name, size: file.size, data: await dataUrl(file) });
    await keep(await Promise.all(chosen.map(read)));
  }

  const stored = draftOf(draft, []).map((id) => fileStore((store) => store.get(id)));
  const loaded = Promise.all(stored).then((files) => files.length && set(files.filter(Boolean)));
  let pending = loaded.then(() => {});
  const tracked = (action) => (files) => {
    const work = action(files);
    pending = Promise.allSettled([pending, work]).then(() => {});
    return work;
  };
  const moveTo = (other) => {
    saveDraft(other, ids());
    set([]);
  };
  const ready = () => pending;
  return { element, all, add: tracked(add), keep: tracked(keep), remove, moveTo, ready };
}
