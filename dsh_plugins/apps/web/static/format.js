// Numbers, times and paths as people read them.

import { language, t } from "./language.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (number) => compact.format(number);
export const whole = (number) => number.toLocaleString(language);
export const percent = (share) =>
  share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
export const dollars = (amount) =>
  amount == null ? t("Unknown") : `$${amount.toFixed(amount && amount < 0.1 ? 4 : 2)}`;
export const clock = (time) => new Date(time).toLocaleTimeString(language, { hour12: false });
export const baseName = (path) => path.split("/").findLast(Boolean) ?? path;
export const filesChanged = (n) => (n === 1 ? t("1 file changed") : t("{n} files changed", { n }));
export const timeZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (milliseconds < 1000) return t("{n} ms", { n: Math.round(milliseconds) });
  if (seconds < 60) return t("{n} s", { n: Math.round(milliseconds / 100) / 10 });
  const [total, large, small] =
    seconds < 3600 ? [seconds, "{n} min", "{n} s"] : [Math.floor(seconds / 60), "{n} h", "{n} min"];
  const rest = total % 60 ? ` ${t(small, { n: total % 60 })}` : "";
  return t(large, { n: Math.floor(total / 60) }) + rest;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return t("now");
  if (minutes < 60) return t("{n}m", { n: minutes });
  if (minutes < 1440) return t("{n}h", { n: Math.floor(minutes / 60) });
  return t("{n}d", { n: Math.floor(minutes / 1440) });
}
