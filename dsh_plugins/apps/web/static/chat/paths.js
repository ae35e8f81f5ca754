// Makes links of the paths in a reply that name files of the workspace.

import { post, sessionPath } from "../server.js";
import { openPane, partsOf } from "../slots.js";

const PATH = /^(?<path>[^\s:#]*[./][^\s:#]+)(?:(?::|#L)(?<line>\d+)\S*)?$/;
const MAX_LINKS = 200;

export const canShowFiles = () => partsOf("pane").some(({ id }) => id === "files");
export const showFile = (path, line = 0) => openPane("files", { path, line });

export async function linkPaths(element, session) {
  const candidates = [...element.querySelectorAll(":not(pre, a) > code, a:not([href])")]
    .map((node) => {
      const { path, line } = PATH.exec(node.title || node.textContent)?.groups ?? {};
      return { node, path, line };
    })
    .filter(({ path }) => path)
    .slice(0, MAX_LINKS);
  if (!candidates.length || !canShowFiles()) return;
  const paths = candidates.map(({ path }) => path);
  const found = await post(sessionPath(session, "/existing"), { paths }).catch(() => []);
  for (const { node, path, line } of candidates.filter(({ path }) => found.includes(path))) {
    const show = () => showFile(path, Number(line ?? 0));
    Object.assign(node, { role: "link", tabIndex: 0, onclick: show });
    node.onkeydown = ({ key }) => void (key === "Enter" && show());
    node.classList.add("path");
  }
}
