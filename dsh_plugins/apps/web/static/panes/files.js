// The Files pane: the workspace as a tree, a search of its names, and a preview of one file.

import {
  button,
  debounce,
  empty,
  fill,
  h,
  icon,
  iconButton,
  onChange,
  searchInput,
  throttle,
  trusted,
} from "../dom.js";
import { setTabValue, tabValue } from "../drafts.js";
import { openInEditor } from "../editor.js";
import { whole } from "../format.js";
import { t } from "../language.js";
import { copy } from "../overlays.js";
import { get, sessionPath, topics } from "../server.js";

function source({ code, lines }, line) {
  const numbers = Array.from({ length: lines }, (_, index) => index + 1).join("\n");
  const mark = line > 0 && line <= lines && h(".marked-line", { style: { top: `${line - 1}lh` } });
  return h(
    ".file-source",
    mark,
    h("pre.numbers", { "aria-hidden": "true" }, numbers),
    h("pre", trusted("code", code)),
  );
}

function content(file, line, asSource) {
  if (file.image) return h("img", { src: file.image, alt: file.path });
  if (file.code === undefined)
    return empty("file", t("No preview"), t("{n} bytes", { n: whole(file.size) }));
  return [
    file.prose && !asSource ? trusted(".prose.padded", file.prose) : source(file, line),
    file.cut && h("p.muted.padded", t("Only the start of this file is shown.")),
  ];
}

export default function (element, { session, subscribe }) {
  const read = (path) => get(sessionPath(session, "/file"), { path });
  const search = searchInput(t("Search files"));
  const tree = h(".scroller.tree");
  const browser = h(
    ".file-view",
    h(".pane-bar", h("label.search.grow", icon("search"), search)),
    tree,
  );
  const [bar, body] = [h(".pane-bar"), h(".scroller.preview", { tabindex: 0 })];
  const viewer = h(".file-view", { hidden: true }, bar, body);
  const opened = new Set(tabValue(`folders.${session}`, []));
  let shown = tabValue(`file.${session}`, null);

  const entry = (path, name, isFolder, depth = 0) => {
    const toggle = () => {
      if (!opened.delete(path)) opened.add(path);
      setTabValue(`folders.${session}`, [...opened]);
      return drawTree();
    };
    const attributes = {
      style: { paddingLeft: `${9 + depth * 16}px` },
      "aria-expanded": isFolder && String(opened.has(path)),
      "data-path": path,
      onclick: isFolder && !search.value.trim() ? toggle : () => show({ path }),
    };
    return h(
      "button.menu-item",
      attributes,
      icon(isFolder ? "folder" : "file"),
      h("span.clip", name),
    );
  };

  /** Returns the arguments of `entry` for a folder's content, and for that of its open folders. */
  async function walk(folder, depth) {
    const { entries = [], more } = await read(folder).catch((error) => {
      if (!depth) throw error;
      return {};
    });
    const below = async ([name, isFolder]) => {
      const path = folder ? `${folder}/${name}` : name;
      const inner = isFolder && opened.has(path) ? await walk(path, depth + 1) : [];
      return [[path, name, isFolder, depth], ...inner];
    };
    return [...(await Promise.all(entries.map(below))).flat(), ...(more ? [more] : [])];
  }

  const showEntries = onChange((rows) => {
    const focused = document.activeElement.getAttribute("data-path");
    const row = (given) =>
      Array.isArray(given)
        ? entry.apply(null, given)
        : h("small.padded", t("and {n} more", { n: given }));
    fill(tree, rows.map(row), !rows.length && h("p.muted.padded", t("Nothing found")));
    if (focused) tree.querySelector(`[data-path="${CSS.escape(focused)}"]`)?.focus();
  });

  async function drawTree() {
    const text = search.value.trim();
    const found = text && (await get("/files", { folder: topics["session/state"].cwd, text }));
    const rows = text ? found.map((path) => [path, path, path.endsWith("/")]) : await walk("", 0);
    if (text === search.value.trim()) showEntries(rows, [...opened]);
  }

  const showFile = onChange((file, { line = 0, asSource = line > 0 }) => {
    const flip = () => show({ path: file.path, asSource: !asSource });
    fill(
      bar,
      iconButton("folder", t("All files"), () => show(null)),
      h("span.clip.grow.mono", { title: file.path }, file.path),
      file.prose && button(asSource ? t("Preview") : t("Source"), flip, "quiet"),
      iconButton("copy", t("Copy the path"), () => copy(file.path)),
      iconButton("open", t("Open in your editor"), () =>
        openInEditor(`${topics["session/state"].cwd}/${file.path}`),
      ),
    );
    fill(body, content(file, line, asSource));
  });

  async function show(wanted) {
    const file = wanted && (await read(wanted.path));
    if (file?.entries) {
      const parts = file.path.split("/");
      parts.forEach((_, index) => opened.add(parts.slice(0, index + 1).join("/")));
      search.value = "";
    }
    const isNew = wanted !== shown;
    shown = file && !file.entries ? wanted : null;
    setTabValue(`file.${session}`, shown);
    [viewer.hidden, browser.hidden] = [!shown, Boolean(shown)];
    if (!shown) return drawTree();
    showFile(file, shown);
    if (!isNew) return;
    body.scrollTo(0, 0);
    body.querySelector(".marked-line")?.scrollIntoView({ block: "center" });
  }

  const refresh = throttle(
    () =>
      show(shown).catch((error) =>
        error.code === "NOT_FOUND" && shown
          ? show(null)
          : fill(tree, h("p.problem.padded", error.message)),
      ),
    1500,
  );
  search.addEventListener("input", debounce(drawTree, 120));
  fill(element, browser, viewer);
  let isAsked = false;
  subscribe("pane", (asked) => {
    if (!asked.path) return;
    const wanted = { path: asked.path, line: asked.line };
    delete asked.path; // it was meant for this once
    isAsked = true;
    show(wanted).finally(() => (isAsked = false));
  });
  const update = onChange(() => isAsked || refresh());
  subscribe("session/state", ({ cursor }) => update(cursor));
  addEventListener("focus", refresh);
  return () => removeEventListener("focus", refresh);
}
