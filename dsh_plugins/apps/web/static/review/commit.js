// Commits chosen files of the workspace. Those that the session changed are chosen at first.

import { h } from "../dom.js";
import { draftOf, saveDraft } from "../drafts.js";
import { t } from "../language.js";
import { dialog, field, toast } from "../overlays.js";
import { get, post, sessionPath, topics } from "../server.js";
import { authorshipBadge } from "./authorship.js";
import { hooksQuestion, runsHooks } from "./hooks.js";

const OTHERS_LISTED = 500;

export async function commit(session, changes) {
  const { branch, uncommitted, secrets, hooks } = await get(sessionPath(session, "/git"));
  const changed = new Map(changes.map((file) => [file.path, file]));
  const own = uncommitted.filter((path) => changed.has(path));
  const others = uncommitted.filter((path) => !changed.has(path)).slice(0, OTHERS_LISTED);
  const isChosen = (path) => changed.has(path) && !secrets.includes(path);
  const choice = (path) =>
    h(
      "label.row",
      h("input", { type: "checkbox", name: "path", value: path, checked: isChosen(path) }),
      h("span.clip.mono", path),
      changed.has(path) && authorshipBadge(changed.get(path)),
      secrets.includes(path) && h("span.badge.warn", t("May hold secrets")),
    );
  const draft = `commit.${session}`;
  const message = h("textarea", {
    rows: 3,
    required: true,
    value: draftOf(draft, "") || topics["session/state"].title,
    oninput: () => saveDraft(draft, message.value),
  });
  const submit = async (form) => {
    const body = { message: message.value, paths: form.getAll("path"), hooks: runsHooks(form) };
    const { commit: id } = await post(sessionPath(session, "/commit"), body);
    saveDraft(draft, "");
    toast(t("Committed as {id}", { id }));
  };
  const content = [
    field(t("Commit message"), message),
    h(
      ".box.commit-files",
      own.map(choice),
      others.length && [h("small", t("Not changed by this session")), others.map(choice)],
    ),
    hooksQuestion(hooks),
  ];
  const title = t("Commit to {branch}", { branch: branch || "HEAD" });
  await dialog({ title, content, action: t("Commit"), submit });
}
