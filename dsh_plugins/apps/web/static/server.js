// Calls the server's routes, and follows the topics that it pushes to this page.

import { h } from "./dom.js";
import { prefer, preference, serverMessage, t } from "./language.js";

if (location.hash.startsWith("#key=")) {
  prefer("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname);
}
const key = () => preference("key", "");

export async function api(method, path, body) {
  const headers = { "x-dsh-key": key(), "content-type": "application/json" };
  const response = await fetch(`/api${path}`, {
    method,
    headers,
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error(t("dsh does not answer. Check that dsh web is still running, and try again."));
  });
  const value = await response
    .json()
    .catch(() => ({ error: response.statusText || `HTTP ${response.status}` }));
  if (response.ok) return value;
  throw Object.assign(new Error(serverMessage(value.error)), { code: value.code });
}

export const get = (path, query = {}) => api("GET", `${path}?${new URLSearchParams(query)}`);
export const post = (path, body = {}) => api("POST", path, body);
/** For where no header can be sent: an image, a download. */
export const url = (path, query = {}) =>
  `/api${path}?${new URLSearchParams({ ...query, key: key() })}`;
export const sessionPath = (id, rest = "") => `/sessions/${encodeURIComponent(id)}${rest}`;
export const download = (id, format) =>
  h("a", { href: url(sessionPath(id, "/export"), { format }), download: true }).click();

/** The latest value of each topic. Those named `session/...` are about the watched session. */
export const topics = {};
const news = new EventTarget();

/** Calls `listener` now and at each change, until `signal` is aborted. */
export function subscribe(topic, listener, signal) {
  news.addEventListener(topic, () => listener(topics[topic]), { signal });
  if (topics[topic] != null && !signal?.aborted) listener(topics[topic]);
}

export function announce(values) {
  Object.assign(topics, values);
  for (const topic of Object.keys(values)) news.dispatchEvent(new Event(topic));
}

let socket;
let watched = null;

export function watch(session) {
  watched = session;
  for (const topic of Object.keys(topics)) if (topic.startsWith("session/")) delete topics[topic];
  if (socket?.readyState === WebSocket.OPEN) socket.send(session ?? "");
}

export function connect(attempt = 0) {
  socket = new WebSocket(location.origin.replace("http", "ws") + url("/stream"));
  socket.onopen = () => {
    attempt = 0;
    socket.send(watched ?? "");
    announce({ connection: "open" });
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.session === watched) announce(message.topics);
  };
  socket.onclose = async () => {
    // A socket does not say why it was refused.
    const failure = await get("/").catch((error) => error);
    announce({ connection: failure.code === "NO_TOKEN" ? "locked" : "lost" });
    setTimeout(connect, Math.min(200 * 2 ** attempt, 3000), attempt + 1);
  };
}
