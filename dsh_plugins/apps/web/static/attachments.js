// The files of a message that is not yet sent.

import { fill, h, icon, iconButton } from "./dom.js";
import { t } from "./language.js";

const MAX_FILES = 20;
const MAX_BYTES = 32 * 1024 * 1024;
/** The files of each draft, so that they outlast a look at another tab or session. */
const drafts = new Map();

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
  const all = () => drafts.get(draft) ?? [];
  const remove = (...gone) => set(all().filter((file) => !gone.includes(file)));
  const chip = (file) =>
    h(
      ".attachment",
      file.data.startsWith("data:image/") ? h("img", { src: file.data, alt: "" }) : icon("file"),
      h("span.clip", file.name),
      iconButton("close", t("Remove"), () => remove(file)),
    );

  function set(files) {
    drafts.set(draft, files);
    fill(element, files.map(chip));
    onChange();
  }

  async function add(chosen) {
    const files = [...all(), ...chosen];
    if (files.length > MAX_FILES || files.reduce((sum, file) => sum + file.size, 0) > MAX_BYTES)
      throw new Error(t("A message takes up to 20 files, of 32 MiB in all."));
    const read = async (file) => ({ name: file.name, size: file.size, data: await dataUrl(file) });
    const added = await Promise.all(chosen.map(read));
    set([...all(), ...added]);
  }

  fill(element, all().map(chip));
  return { element, all, add, remove };
}
