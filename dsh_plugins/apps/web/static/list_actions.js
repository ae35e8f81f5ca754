// The menus of a session and of a workspace.

import { debounce, fill, h, icon } from "./dom.js";
import { forgetDraft } from "./drafts.js";
import { baseName } from "./format.js";
import { t } from "./language.js";
import { askText, confirmDanger, dialog, menu } from "./overlays.js";
import { go, homeUrl, sessionUrl } from "./router.js";
import { api, download, get, post, sessionPath, topics } from "./server.js";

export async function openFork(id, turn) {
  const fork = await post(sessionPath(id, "/fork"), { turn });
  go(sessionUrl(fork.id));
}

export function sessionMenu(anchor, { id, title }, moves = []) {
  const { archived, branch } = topics.sessions?.sessions.find((session) => session.id === id) ?? {};
  const change = (fields) => api("PATCH", sessionPath(id), fields);
  const rename = () =>
    askText({ title: t("Rename"), value: title, submit: (title) => change({ title }) });
  const deleteIt = async () => {
    if (topics.route.id === id) go("/");
    await api("DELETE", sessionPath(id));
    await forgetDraft(id);
  };
  const notes = [
    t("Its log and checkpoints are deleted permanently. Your files stay as they are."),
    branch && t("Its worktree stays, on the branch {branch}. /worktree lists it.", { branch }),
  ];
  const remove = () => confirmDanger(t("Delete this session?"), t("Delete"), deleteIt, ...notes);
  menu(anchor, [
    { label: t("Rename"), icon: "edit", run: rename },
    { label: t("Fork"), icon: "fork", run: () => openFork(id) },
    ...moves,
    { label: t("Export as Markdown"), icon: "download", run: () => download(id, "markdown") },
    { label: t("Export as a web page"), icon: "download", run: () => download(id, "html") },
    { label: t("Export the logs"), icon: "download", run: () => download(id, "zip") },
    {
      label: archived ? t("Unarchive") : t("Archive"),
      icon: "archive",
      run: () => change({ archived: !archived }),
    },
    { label: t("Delete"), icon: "trash", danger: true, run: remove },
  ]);
}

export async function addWorkspace() {
  const input = h("input.mono", { required: true, "aria-label": t("Folder"), spellcheck: "false" });
  const list = h(".box.folders");
  const browse = async (path) => {
    const { folder, parent, folders } = await get("/folders", { path });
    const entry = (label, target) =>
      h(
        "button.menu-item",
        { type: "button", onclick: async () => (input.value = await browse(target)) },
        icon("folder"),
        label,
      );
    fill(
      list,
      parent && entry("..", parent),
      folders.map((child) => entry(baseName(child), child)),
    );
    return folder;
  };
  input.value = await browse("");
  input.addEventListener(
    "input",
    debounce(() => browse(input.value).catch(() => fill(list)), 200),
  );
  const submit = async () => go(homeUrl((await post("/workspaces", { path: input.value })).path));
  dialog({ title: t("Add a workspace"), content: [input, list], action: t("Add"), submit });
}

export function workspaceMenu(anchor, { path, name, launch }, moves = []) {
  const change = (fields) => post("/workspaces", { path, ...fields });
  const rename = () =>
    askText({ title: t("Rename"), value: name, submit: (name) => change({ name }) });
  menu(anchor, [
    path,
    { label: t("Rename"), icon: "edit", run: rename },
    ...moves,
    !launch && {
      label: t("Remove from the list"),
      icon: "close",
      run: () => change({ hidden: true }),
    },
  ]);
}
