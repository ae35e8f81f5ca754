// The address bar: every session, tab, event and section has a URL.

import { announce } from "./server.js";

export const homeUrl = (folder) => `/?${new URLSearchParams({ folder })}`;
export const sessionUrl = (id, tab) =>
  `/session/${encodeURIComponent(id)}${tab ? `/${encodeURIComponent(tab)}` : ""}`;

function read() {
  const [, screen, id, tab] = location.pathname.split("/").map(decodeURIComponent);
  announce({
    route: { screen, id, tab, query: Object.fromEntries(new URLSearchParams(location.search)) },
  });
}

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  read();
}

export function startRouter() {
  addEventListener("popstate", read);
  addEventListener("click", (event) => {
    const { target } = event;
    /** @type {HTMLAnchorElement} */
    const link =
      target instanceof Element ? target.closest("a[href^='/']:not([download], [target])") : null;
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
  read();
}
