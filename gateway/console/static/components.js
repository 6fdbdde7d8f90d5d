// Shared UI components.

import { h, renderIcon, renderSvg } from "./dom.js";
import { lockButton } from "./taps.js";

export function showToast(message, isError = false) {
  const toast = h(isError ? ".toast.bad" : ".toast", { role: isError ? "alert" : "status" }, message);
  document.querySelector(".toast")?.remove();
  document.body.append(toast);
  setTimeout(() => toast.remove(), isError ? 10000 : 4000);
}

/** Runs `action` unless `control` is busy. Unlike `disabled`, `aria-busy` keeps the focus. */
export async function runWhileBusy(control, action, onError = (message) => showToast(message, true)) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    onError(error.message);
  } finally {
    control.ariaBusy = null;
  }
}

/** `subject` distinguishes buttons with the same label for screen readers. */
export function renderButton(label, action, kind = "", subject = "") {
  const name = subject ? `${label}: ${subject}`.slice(0, 120) : null;
  const element = h(`button.${kind}`, { type: "button", "aria-label": name }, label);
  element.addEventListener("click", () => {
    lockButton(element); // `action` may finish between the two taps
    runWhileBusy(element, action);
  });
  return element;
}

export const renderLink = (label, path, kind = "button") => h(`a.${kind}`, { href: `#/${path}` }, label);

export const renderBadge = (text, variant = "") => h(`span.badge.${variant}`, text);

export const renderNotice = (variant, ...content) => h(`.notice.${variant}`, ...content);

export function renderAuthPage(heading, text, ...content) {
  const logo = h("img.logo", { src: "flame.svg", alt: "" });
  return h("main.auth-page", logo, h("h1", heading), h("p.muted", text), content);
}

export const renderSearchInput = (props) =>
  h("input", { type: "search", "aria-label": "Search", placeholder: "Search…", ...props });

export const renderEmptyState = (name, text) => h(".empty", renderIcon(name), h("p", text));

export const renderCard = (heading, actions, ...content) =>
  h("section.card", heading && h("header", h("h2", heading), h(".actions", actions)), ...content);

/** A card without a header. */
export const renderPanel = (...content) => h("section.card", ...content);

export function renderRow(leading, main, detail, ...actions) {
  const content = h(".content", h(".main", main), detail && h(".muted", detail));
  return h("li.row", leading, content, h(".actions", actions));
}

export const renderList = (items, fallback) => (items.length ? h("ul.rows", items) : fallback);

export const renderTile = (name, variant = "") => h(`span.tile.${variant}`, renderIcon(name));

export const renderAvatar = (name) =>
  h("span.tile.avatar", { "aria-hidden": "true", "--hue": computeHue(name) }, [...name][0].toUpperCase());

const computeHue = (name) =>
  [...name].reduce((sum, character) => (sum * 31 + character.codePointAt(0)) % 360, 7);

export const renderMaskedText = (person) =>
  h("span.masked", renderIcon("lock"), `${person ?? "Someone"}’s words are hidden`);

export const renderDefinitionList = (pairs) =>
  h("dl.definitions", [
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  ]);

export function renderCopyField(text) {
  const copyText = () => navigator.clipboard.writeText(text).then(() => showToast("Copied."));
  return h(".copy", h("code", text), renderButton("Copy", copyText));
}

/** `matrix` holds rows of 0 and 1. */
export function renderQrCode(matrix) {
  const squares = matrix.flatMap((row, y) => row.map((dark, x) => (dark ? `M${x} ${y}h1v1h-1z` : "")));
  const viewBox = `-4 -4 ${matrix.length + 8} ${matrix.length + 8}`;
  return renderSvg({ class: "qr", viewBox, role: "img", "aria-label": "QR code" }, squares.join(""));
}

/** Uses an <img> element, in which an SVG cannot run scripts. */
export function renderImage(bytes, type, props) {
  const src = URL.createObjectURL(new Blob([bytes], { type }));
  addEventListener("hashchange", () => URL.revokeObjectURL(src), { once: true });
  return h("img", { src, ...props });
}
