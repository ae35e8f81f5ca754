// Offers files and sessions after @ and commands after /.

import { debounce, fill, h } from "./dom.js";

/** `sources` maps each sign to an async function from the typed text to offers. */
export function completion(input, sources) {
  const element = h(".completion", { id: "completion", role: "listbox", hidden: true });
  let [offers, chosen] = [[], 0];

  const typed = () => {
    const before = input.value.slice(0, input.selectionStart);
    return /^(\/)([\w:-]*)$/.exec(before) ?? /(?<=^|\s)(@)(\S*)$/.exec(before);
  };

  const accept = ({ text }) => {
    const isFolder = text.endsWith("/");
    const word = /\s/.test(text) ? `${text[0]}"${text.slice(1)}"` : text;
    input.setRangeText(isFolder ? word : `${word} `, typed().index, input.selectionStart, "end");
    show([]);
    input.dispatchEvent(new Event("input"));
  };

  function show(found, index = 0) {
    [offers, chosen] = [found, index];
    const row = (offer, place) =>
      h(
        ".menu-item",
        {
          id: `offer-${place}`,
          role: "option",
          "aria-selected": String(place === chosen),
          onmousedown: (event) => (event.preventDefault(), accept(offer)),
        },
        offer.label
          ? h("span.clip", offer.label)
          : h("span.mono.clip", offer.text, offer.hint && h("span.muted", ` ${offer.hint}`)),
        offer.detail && h("small.clip.grow", offer.detail),
      );
    fill(element, offers.map(row)).hidden = !offers.length;
    input.setAttribute("aria-activedescendant", offers.length ? `offer-${chosen}` : "");
    element.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  const look = debounce(async () => {
    const match = typed();
    const found = match ? await sources[match[1]](match[2]) : [];
    if (typed()?.[0] === match?.[0]) show(found);
  }, 60);

  input.setAttribute("aria-controls", element.id);
  input.addEventListener("input", () => (typed() || show([]), look()));
  input.addEventListener("blur", () => show([]));
  input.addEventListener("keydown", (event) => {
    if (!offers.length || event.isComposing || !typed()) return;
    const step = { ArrowDown: 1, ArrowUp: offers.length - 1 }[event.key];
    const { text, label = "" } = offers[chosen];
    const isPartial =
      text !== typed()[0] &&
      [text, label && `session:${label}`].some((name) =>
        name.toLowerCase().includes(typed()[2].toLowerCase()),
      );
    if (step) show(offers, (chosen + step) % offers.length);
    else if (event.key === "Tab" || (event.key === "Enter" && isPartial)) accept(offers[chosen]);
    else if (event.key === "Escape") show([]);
    else return;
    event.preventDefault();
    event.stopImmediatePropagation();
  });
  return element;
}
