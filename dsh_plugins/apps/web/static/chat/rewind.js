// Asks before a rewind or its undoing, with every path that will change.

import { h } from "../dom.js";
import { serverMessage, t } from "../language.js";
import { dialog } from "../overlays.js";
import { announce, get, post, sessionPath } from "../server.js";

const ACTIONS = {
  restore: t("Restore"),
  recreate: t("Bring back"),
  remove: t("Remove"),
  move: t("Move back"),
};

const planned = ({ path, action, to }) =>
  h(
    ".row",
    h("span.badge", { class: action === "remove" && "bad" }, ACTIONS[action]),
    h("span.clip.mono", { title: path }, to ? `${path} → ${to}` : path),
  );

/** Without a turn, it takes the last rewind back. */
export async function confirmRewind(session, turn = 0) {
  const address = sessionPath(session, "/rewind");
  const { changes, conflicts, assumed, left } = await get(address, { turn });
  const doubtful = [...conflicts, ...assumed];
  const rewind = async (ticked) => {
    const force = conflicts.filter((path) => ticked.includes(path));
    const keep = doubtful.filter((path) => !ticked.includes(path));
    const done = await post(address, { turn, force, keep }).catch((error) => {
      if (error.code !== "REWIND_CONFLICT") throw error;
      throw new Error(t("More files have been edited meanwhile. Cancel, and try again."));
    });
    announce({ draft: done.message });
    announce({ draft: null });
    const kept =
      ticked.length &&
      done.keptIn &&
      t("What was replaced is kept in {folder}", { folder: done.keptIn });
    const restored = t("Files restored: {n}", { n: done.restored.length });
    announce({ "session/rewound": [restored, kept].filter(Boolean).join("\n") });
  };
  if (!turn && !conflicts.length && !left.length) return rewind([]);
  const choice = (path) =>
    h(
      "label.row",
      h("input", { type: "checkbox", name: "force", value: path, checked: assumed.includes(path) }),
      planned(changes.find((change) => change.path === path) ?? { path, action: "restore" }),
    );
  const plain = changes.filter(({ path }) => !doubtful.includes(path));
  const content = [
    turn &&
      h(
        "p.muted",
        t("The files and the conversation go back to how they were before it. You can undo this."),
      ),
    plain.length && h(".box.paths", plain.map(planned)),
    assumed.length && [
      h("p", t("These changed while a command ran. Untick any that you saved yourself.")),
      h(".box.paths", assumed.map(choice)),
    ],
    conflicts.length && [
      h(
        "p",
        t("You or another program edited these too. They stay as they are unless you tick them."),
      ),
      h(".box.paths", conflicts.map(choice)),
    ],
    left.map((sentence) => h("small", serverMessage(sentence))),
  ];
  await dialog({
    title: turn ? t("Rewind to before this turn?") : t("Undo the rewind?"),
    content,
    action: turn ? t("Rewind") : t("Undo"),
    submit: (form) => rewind(form.getAll("force")),
  });
}
