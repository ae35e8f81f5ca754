// The row that ends a turn: how it ended, what it changed, and what can be done with it.

import { linkFor } from "../advice.js";
import { h, icon, iconButton } from "../dom.js";
import { duration, filesChanged } from "../format.js";
import { serverMessage, t } from "../language.js";
import { openFork } from "../list_actions.js";
import { copy, dialog } from "../overlays.js";
import { sessionUrl } from "../router.js";
import { get, post, sessionPath } from "../server.js";
import { confirmRewind } from "./rewind.js";

const ENDS = {
  aborted: t("Stopped"),
  interrupted: t("Interrupted: dsh ended during this turn"),
};

function ratings({ turn, rating: given }, session) {
  const rate = (rating, note) => post(sessionPath(session, "/rating"), { turn, rating, note });
  const explain = () => {
    const note = h("textarea", { rows: 3, "aria-label": t("What went wrong?") });
    const content = [
      note,
      h("small", t("It is kept in the session's log, and the model does not see it.")),
    ];
    dialog({
      title: t("What went wrong?"),
      content,
      action: t("Save"),
      submit: () => rate("down", note.value),
    });
  };
  const choice = (rating, name, label, choose) =>
    Object.assign(
      iconButton(name, label, () => (given === rating ? rate(null) : choose())),
      { ariaPressed: given === rating },
    );
  return [
    choice("up", "like", t("Good turn"), () => rate("up")),
    choice("down", "dislike", t("Bad turn"), explain),
  ];
}

/** The messages of these failures name commands of the terminal, where Settings is the way here. */
const KEY_PROBLEMS = {
  MISSING_CREDENTIAL: t("This model's provider has no usable key."),
  AUTH: t("The provider refused the key."),
};

const RESUME_ADVICE = / The session is saved; resume it with --continue\.$/;

function failure({ code = "", message }) {
  const text = serverMessage(message.replace(RESUME_ADVICE, ""));
  if (!KEY_PROBLEMS[code]) return h("span", text, " ", linkFor(message));
  const settings = h("a", { href: "/settings/models" }, t("Set the key in Settings"));
  return h("span", { title: message }, KEY_PROBLEMS[code], " ", settings);
}

/** Asks for a turn's count once it is in sight, since that takes a look at its checkpoints. */
function changedFiles({ seq }, session) {
  const link = h("a", { href: sessionUrl(session, "changes") });
  const show = (n) => {
    link.textContent = filesChanged(n);
    link.hidden = !n;
  };
  const holder = h("span", link);
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    get(sessionPath(session, `/changes/${seq}/count`)).then(show, () => show(0));
  });
  observer.observe(holder);
  show(0);
  return holder;
}

export function turn(item, { session }) {
  const { kind, error } = item.reason;
  const steps = item.steps === 1 ? t("1 step") : t("{n} steps", { n: item.steps });
  const isFailure = kind !== "completed" && !ENDS[kind];
  return h(
    ".turn-end",
    isFailure &&
      h(".callout", { role: "alert" }, icon("alert"), failure(error ?? { message: kind })),
    h(
      ".row",
      h(
        ".row-actions",
        item.answer && iconButton("copy", t("Copy"), () => copy(item.answer)),
        iconButton("fork", t("Fork from here"), () => openFork(session, item.turn)),
        iconButton("rewind", t("Rewind this turn"), () => confirmRewind(session, item.turn)),
        ratings(item, session),
      ),
      ENDS[kind] && h("span.badge.warn", ENDS[kind]),
      h(
        "a.muted",
        { href: `${sessionUrl(session, "trajectory")}?event=${item.seq}` },
        `${duration(item.took)} · ${steps}`,
      ),
      changedFiles(item, session),
    ),
  );
}
