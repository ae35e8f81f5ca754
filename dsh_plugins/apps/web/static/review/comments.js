// Comments on the lines of a diff. They are a draft until they are sent, as one message.

import { parse } from "../diff.js";
import { h, iconButton } from "../dom.js";
import { draftOf, saveDraft } from "../drafts.js";
import { t } from "../language.js";

const isOn = (comment, { number, sign, text }) =>
  comment.number === number && comment.sign === sign && comment.code === text;

export function reviewComments(session, onChange) {
  const name = `comments.${session}`;
  let all = draftOf(name, []);
  const written = () => all.filter(({ text }) => text.trim());
  const save = () => (saveDraft(name, written()), onChange());

  function editor(comment, quotesLine = false) {
    const input = h("textarea", {
      rows: 1,
      value: comment.text,
      placeholder: t("What should change here?"),
      "aria-label": t("Comment"),
      oninput: () => ((comment.text = input.value), save()),
    });
    const remove = () => {
      all = all.filter((other) => other !== comment);
      element.remove();
      save();
    };
    const quote =
      quotesLine && h("small.mono.clip", `${comment.path}:${comment.number} ${comment.code}`);
    const element = h("aside.comment", quote, input, iconButton("trash", t("Remove"), remove));
    return element;
  }

  /** Gives a row its button, and returns it with the comments that it has. */
  function attach(row, path, line) {
    if (!line.number) return [row];
    const add = () => {
      const comment = { path, number: line.number, sign: line.sign, code: line.text, text: "" };
      all.push(comment);
      row.after(editor(comment));
      row.nextElementSibling.querySelector("textarea").focus();
    };
    row.append(iconButton("comment", t("Comment on line {n}", { n: line.number }), add));
    const own = all.filter((comment) => comment.path === path && isOn(comment, line));
    return [row, ...own.map((comment) => editor(comment))];
  }

  /** The editors of the comments whose lines the diffs no longer have. */
  function displaced(files) {
    const linesOf = (path) => parse(files.find((file) => file.path === path)?.diff ?? "");
    const lost = written().filter((each) => !linesOf(each.path).some((line) => isOn(each, line)));
    return lost.map((comment) => editor(comment, true));
  }

  function message() {
    const part = ({ path, number, sign, code, text }) =>
      `${path}:${number}${sign === "-" ? " (removed line)" : ""}\n> ${code.trim()}\n${text.trim()}`;
    const ordered = written().toSorted(
      (a, b) => a.path.localeCompare(b.path) || a.number - b.number,
    );
    return [t("Please address these review comments."), ...ordered.map(part)].join("\n\n");
  }

  const clear = () => ((all = []), save());
  return { attach, displaced, message, clear, count: () => written().length };
}
