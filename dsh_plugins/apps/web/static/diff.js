// A unified diff with line numbers, and the changed words of a changed line marked.

import { button, h } from "./dom.js";
import { t } from "./language.js";

const KINDS = { "+": "added", "-": "removed" };

export function parse(diff) {
  const lines = [];
  let before, after, opens;
  let hunks = 0;
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(line);
    const [sign, text] = [line[0], line.slice(1)];
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      opens = hunks++;
      if (lines.length) lines.push({ kind: "gap", sign: "⋯", text: "" });
    } else if (sign === "\\") {
      lines.push({ kind: "gap", text });
    } else if (after !== undefined) {
      lines.push({ kind: KINDS[sign], sign, text, number: sign === "-" ? before : after, opens });
      opens = undefined;
      if (sign !== "+") before++;
      if (sign !== "-") after++;
    }
  }
  return lines;
}

function marked(text, other) {
  if (other === undefined) return text;
  const [own, theirs] = [text, other].map((line) => line.match(/\w+|\W/gu) ?? []);
  const shortest = Math.min(own.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < shortest && own[head] === theirs[head]) head++;
  while (head + tail < shortest && own.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const words = (from, to) => own.slice(from, to).join("");
  return [words(0, head), h("mark", words(head, own.length - tail)), words(own.length - tail)];
}

/** The other half, where exactly one line was replaced by one. */
function partner(lines, index) {
  const step = { removed: 1, added: -1 }[lines[index].kind];
  const [outer, , other, beyond] = [-1, 0, 1, 2].map((distance) => lines[index + distance * step]);
  const isPair = other?.kind === KINDS[step > 0 ? "+" : "-"];
  return isPair && outer?.kind !== lines[index].kind && beyond?.kind !== other.kind
    ? other.text
    : undefined;
}

/** `decorate` is given each row and its line, and returns what stands in that row's place. */
export function diffView(diff, pageSize = 400, decorate = (row, _line) => [row]) {
  const [lines, element] = [parse(diff), h(".diff", { tabindex: 0 })];
  const show = (from) => {
    for (const [offset, line] of lines.slice(from, from + pageSize).entries()) {
      const { kind, sign, text, number } = line;
      const content = marked(text, partner(lines, from + offset));
      const row = h("div", { class: kind, "data-line": number }, h("i", sign), h("span", content));
      element.append(...decorate(row, line));
    }
    if (from + pageSize >= lines.length) return;
    const more = button(t("Show more"), () => (more.remove(), show(from + pageSize)), "quiet");
    element.append(more);
  };
  show(0);
  return element;
}

export function diffStat(diffs) {
  const lines = diffs.flatMap(parse);
  const total = (kind) => lines.filter((line) => line.kind === kind).length;
  return h(
    "span.diffstat",
    h("span.good", `+${total("added")}`),
    " ",
    h("span.bad", `−${total("removed")}`),
  );
}
