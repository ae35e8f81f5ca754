// The Changes tab: every file that the session changed, to comment on, revert and commit.

import { diffStat, diffView } from "../diff.js";
import {
  button,
  empty,
  fill,
  fold,
  h,
  icon,
  iconButton,
  onChange,
  refill,
  summaryButton,
  throttle,
} from "../dom.js";
import { tabValue } from "../drafts.js";
import { openInEditor } from "../editor.js";
import { filesChanged } from "../format.js";
import { t } from "../language.js";
import { confirmDanger, copy } from "../overlays.js";
import { go, sessionUrl } from "../router.js";
import { get, post, sessionPath, topics } from "../server.js";
import { mergeWorktree } from "../worktree.js";
import { authorshipBadge, authorshipDoubt } from "./authorship.js";
import { reviewComments } from "./comments.js";
import { commit } from "./commit.js";

const OPEN_AT_FIRST = 20;
const PAGE = 100;
const KINDS = { added: ["good", t("New")], deleted: ["bad", t("Deleted")] };

function confirmRevert(session, file, hunk = null) {
  const { path, diff } = file;
  confirmDanger(
    hunk === null ? t("Revert {path}?", { path }) : t("Revert this hunk of {path}?", { path }),
    t("Revert"),
    () => post(sessionPath(session, "/revert"), { path, diff, hunk }),
    t("The agent is told. A rewind in the chat undoes it."),
    authorshipDoubt(file),
  );
}

/** Says why a file cannot be reverted, or returns nothing if it can. */
function whyNotRevertible({ diff, shared, no_copy: why }) {
  if (why)
    return t("It cannot be reverted, because dsh has no copy of it ({why}).", { why: t(why) });
  return shared && !diff && t("It cannot be reverted, because your own edit would be lost too.");
}

function fileDiff(file, { session, comments }, open) {
  const { path, kind, diff, nested } = file;
  const obstacle = whyNotRevertible(file);
  const [tone, word] = KINDS[kind] ?? [];
  const hunks = diff.match(/^@@ /gm)?.length ?? 0;
  const canAct = !topics["session/state"].readOnly;
  const summary = [
    icon("right"),
    h("span.clip.mono", path),
    word && h("span.badge", { class: tone }, word),
    authorshipBadge(file),
    nested &&
      h(
        "span.badge",
        { title: t("Commit it there, in the terminal.") },
        t("In another repository"),
      ),
    h(".grow"),
    hunks && diffStat([diff]),
    canAct &&
      !obstacle &&
      summaryButton("rewind", t("Revert the file"), () => confirmRevert(session, file)),
    kind !== "deleted" &&
      summaryButton("open", t("Open in your editor"), () =>
        openInEditor(`${topics["session/state"].cwd}/${path}`),
      ),
  ];
  const decorate = (row, line) => {
    const revert = () => confirmRevert(session, file, line.opens);
    const hasBar = hunks > 1 && line.opens !== undefined;
    const bar = hasBar ? [h("aside.hunk-bar", button(t("Revert this hunk"), revert, "quiet"))] : [];
    return canAct ? [...bar, ...comments.attach(row, path, line)] : [row];
  };
  const noLines = t("It is binary, empty, very large or secret, or only its permissions changed.");
  const body = () =>
    hunks ? diffView(diff, undefined, decorate) : h("p.no-lines.muted", noLines, " ", obstacle);
  return fold(".box.changed-file", summary, body, open);
}

export default function (element, { session, subscribe }) {
  const [bar, displaced, list] = [h(".row.review-bar"), h(".stack"), h(".stack")];
  const comments = reviewComments(session, () => drawBar());
  const drawn = new Map();
  let [files, git, listed] = [[], null, PAGE];

  async function sendComments(event) {
    if (event.detail > 1) return;
    await post(sessionPath(session, "/messages"), { text: comments.message() });
    comments.clear();
    go(sessionUrl(session));
  }

  function drawBar() {
    const { worktree, readOnly } = topics["session/state"];
    const [diffs, n] = [files.map((file) => file.diff), comments.count()];
    const isCommitted =
      git && !files.some(({ path, nested }) => nested || git.uncommitted.includes(path));
    refill(
      bar,
      files.length && [h("strong", filesChanged(files.length)), stat],
      h(".grow"),
      files.length && iconButton("copy", t("Copy the diff"), () => copy(diffs.join(""))),
      n &&
        button(
          n === 1 ? t("Send 1 comment") : t("Send {n} comments", { n }),
          sendComments,
          "primary",
        ),
      files.length && isCommitted && h("span.badge.good", t("Nothing left to commit")),
      git?.uncommitted.length &&
        readOnly !== "subagent" &&
        button(t("Commit…"), () => commit(session, files).then(load)),
      worktree?.target &&
        button(t("Merge into {target}", worktree), () =>
          mergeWorktree(session, worktree).then(load),
        ),
    );
  }

  // Only a file whose diff has changed is drawn again, so a comment that is being typed stays.
  function fileElement(file, index) {
    const [old, json] = [drawn.get(file.path), JSON.stringify(file)];
    if (old?.json === json) return old.element;
    const fresh = fileDiff(file, { session, comments }, old?.element.open ?? index < OPEN_AT_FIRST);
    old?.element.replaceWith(fresh);
    drawn.set(file.path, { json, element: fresh });
    return fresh;
  }

  let stat;
  const drawList = onChange(() => {
    const focused = document.activeElement;
    const more = button(t("Show more"), () => drawList(files, (listed += PAGE)), "quiet");
    stat = diffStat(files.map((file) => file.diff));
    fill(
      list,
      files.slice(0, listed).map(fileElement),
      files.length > listed && more,
      !files.length &&
        empty("file", t("No changes"), t("Files that this session changes appear here.")),
    );
    fill(displaced, comments.displaced(files));
    if (focused instanceof HTMLElement && list.contains(focused)) focused.focus();
  });

  const problem = h("p.problem");
  const load = throttle(async () => {
    try {
      [files, git] = await Promise.all(
        ["/changes", "/git"].map((path) => get(sessionPath(session, path))),
      );
      problem.textContent = "";
    } catch (error) {
      problem.textContent = error.message;
      return;
    }
    if (!topics["session/state"]) return;
    drawList(files, listed);
    drawBar();
  }, 1000);
  const update = onChange(load);
  subscribe("session/state", ({ cursor, status }) => update(cursor, status));
  // A running command changes files without an event, and so does the user, here or elsewhere.
  const mayChange = () =>
    topics["session/state"]?.status === "running" || tabValue("pane") === "terminal";
  const timer = setInterval(() => !document.hidden && mayChange() && load(), 3000);
  addEventListener("focus", load);
  fill(element, h(".scroller", h(".changes", bar, problem, displaced, list)));
  return () => (clearInterval(timer), removeEventListener("focus", load));
}
