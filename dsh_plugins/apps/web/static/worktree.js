// Merging or discarding the worktree that a session works in.

import { button, h } from "./dom.js";
import { t } from "./language.js";
import { dialog, field, toast } from "./overlays.js";
import { hooksQuestion, runsHooks } from "./review/hooks.js";
import { get, post, sessionPath, topics } from "./server.js";

const LISTED = 200;

function listing(title, entries) {
  const more = entries.length > LISTED ? [t("and {n} more", { n: entries.length - LISTED })] : [];
  const text = [...entries.slice(0, LISTED), ...more].join("\n");
  return entries.length > 0 && h(".field", h("span", title), h("pre.code.box", text));
}

export async function mergeWorktree(session, { branch, target }) {
  const path = sessionPath(session, "/worktree");
  const { commits, files } = await get(path);
  if (!commits.length && !files.length) return toast(t("There is nothing to merge."));
  const message = h("textarea", { rows: 2, required: true, value: topics["session/state"].title });
  const askAgent = async ({ target: pressed }) => {
    const text = t("Merge {target} into this branch, resolve the conflicts, and commit.", {
      target,
    });
    await post(sessionPath(session, "/messages"), { text });
    pressed.closest("dialog").close();
  };
  const resolve = Object.assign(button(t("Ask the agent to resolve it"), askAgent), {
    hidden: true,
  });
  const submit = async (form) => {
    const body = { message: message.value, hooks: runsHooks(form) };
    await post(`${path}/merge`, body).catch((error) => {
      resolve.hidden = error.code !== "MERGE_CONFLICT";
      throw error;
    });
    toast(t("Merged into {target}", { target }));
  };
  const content = [
    listing(t("Commits"), commits),
    listing(t("Changed files"), files),
    files.length &&
      h("small", t("They are committed first, except new secret files such as .env.")),
    files.length && field(t("Commit message"), message),
    hooksQuestion(await get(`${path}/hooks`)),
    resolve,
  ];
  const title = t("Merge {branch} into {target}?", { branch, target });
  await dialog({ title, content, action: t("Merge"), submit });
}

export async function discardWorktree(session) {
  const path = sessionPath(session, "/worktree");
  const shown = await get(path);
  const losesWork = Object.values(shown).some((entries) => entries.length);
  const content = [
    h(
      "p.muted",
      losesWork
        ? t("This work exists nowhere else, and will be deleted permanently.")
        : t("All its work is merged."),
    ),
    listing(t("Commits"), shown.commits),
    listing(t("Changed files"), shown.files),
    listing(t("Files that git ignores"), shown.ignored),
    h("p.muted", t("The session can then be read, but not continued. Its schedules end.")),
  ];
  await dialog({
    title: t("Remove the worktree and its branch?"),
    content,
    action: losesWork ? t("Discard the work") : t("Remove"),
    danger: losesWork,
    submit: () => post(`${path}/remove`, shown),
  });
}
