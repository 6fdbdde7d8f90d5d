// Formatting of times, sizes, counts and names.

import { state } from "./api.js";

export const LANGUAGES = { en: "English", zh: "Mandarin" };

const formatDate = (seconds, options) =>
  new Date(seconds * 1000).toLocaleString(undefined, { timeZone: state.zone ?? undefined, ...options });

export const formatTime = (seconds) => formatDate(seconds, { hour: "numeric", minute: "2-digit" });

export function formatDay(seconds) {
  const now = Date.now() / 1000;
  const formatShortDate = (timestamp) => formatDate(timestamp, { dateStyle: "short" });
  for (const [label, days] of Object.entries({ Today: 0, Yesterday: -1, Tomorrow: 1 })) {
    if (formatShortDate(now + days * 86400) === formatShortDate(seconds)) return label;
  }
  const year = Math.abs(seconds - now) > 300 * 86400 ? "numeric" : undefined;
  return formatDate(seconds, { weekday: "short", day: "numeric", month: "short", year });
}

export const formatDateTime = (seconds) => `${formatDay(seconds)}, ${formatTime(seconds)}`;

export const formatDuration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

export const formatSize = (bytes) =>
  bytes < 2 ** 30 ? `${(bytes / 2 ** 20).toFixed(1)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;

export const formatCount = (number, singular, plural = `${singular}s`) =>
  `${number.toLocaleString()} ${number === 1 ? singular : plural}`;

export const formatTitle = (name) =>
  name.replace(/[_-]+/g, " ").replace(/^./u, (first) => first.toUpperCase());

export const formatOwner = (person) => person ?? "Household";

export const joinDetails = (...parts) => parts.filter(Boolean).join(" · ");
