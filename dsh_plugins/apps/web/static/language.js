// The user's preferences, and the page's words in their language.

export function preference(name, fallback) {
  return JSON.parse(localStorage.getItem(`dsh.${name}`)) ?? fallback;
}

export function prefer(name, value) {
  if (value == null) localStorage.removeItem(`dsh.${name}`);
  else localStorage.setItem(`dsh.${name}`, JSON.stringify(value));
}

export const language = preference("language", navigator.language.startsWith("zh") ? "zh" : "en");
const load = async (name) =>
  new Map(language === "zh" ? Object.entries((await import(`./zh/${name}.js`)).default) : []);
const [words, messages, plugins] = await Promise.all(["page", "messages", "plugins"].map(load));

const PLACEHOLDER = /\{(\w+)\}/g;
const filled = (text, values) => text.replace(PLACEHOLDER, (whole, name) => values[name] ?? whole);

/** Translates a text of the page. The English text is the key, and `values` fills each `{name}`. */
export const t = (text, values = {}) => filled(words.get(text) ?? text, values);

export const modeName = (name) => words.get(`mode:${name}`) ?? name;

/** Returns the description of `PLUGIN` or `PLUGIN.FIELD`. Only built-in ones are translated. */
export const pluginText = (key, english) => plugins.get(key) ?? english.replaceAll("`", "");

/** The longest come first, since a shorter one may match the same sentence less well. */
const patterns = [...messages]
  .sort(([a], [b]) => b.length - a.length)
  .map(([english, translation]) => {
    const source = english.replace(/[.*+?^$()|[\]\\]/g, "\\$&").replace(PLACEHOLDER, "(?<$1>.+?)");
    return { pattern: new RegExp(`^${source}$`), translation };
  });
const MAX_SENTENCE = 1000;

function translateSentence(sentence) {
  const found = sentence.length <= MAX_SENTENCE && patterns.find((p) => p.pattern.test(sentence));
  if (!found) return sentence;
  const values = { ...found.pattern.exec(sentence).groups };
  values.sentence &&= translateSentence(values.sentence);
  values.expected &&= t(values.expected);
  values.why &&= t(values.why);
  return filled(found.translation, values);
}

/** Translates the known sentences of a message from the server, and starts it with a capital. */
export function serverMessage(text) {
  const translated = text.split(/(?<=[.?]) /).map(translateSentence).join(" ");
  // Any other first word may be the name of a file, a branch or a program.
  return translated
    .replaceAll("。 ", "。")
    .replace(/^(an?|no|the|there|these|this|that|it|its) /, (w) => w[0].toUpperCase() + w.slice(1));
}
