// Element construction. Strings become text nodes or attribute values, and are never parsed as HTML.

import { guardLayoutChange } from "./taps.js";

function populateElement(element, props, children) {
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flattenChildren(children));
  return element;
}

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("p.muted", {title: "optional"}, "text", child, [more]) */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  return populateElement(element, children[0]?.constructor === Object ? children.shift() : {}, children);
}

/** Returns an <svg> with a single path. */
export function renderSvg(props, pathData) {
  const createElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const path = populateElement(createElement("path"), { d: pathData }, []);
  return populateElement(createElement("svg"), props, [path]);
}

export function setChildren(element, ...children) {
  const replaceChildren = () => element.replaceChildren(...flattenChildren(children));
  if (element.isConnected) guardLayoutChange(replaceChildren);
  else replaceChildren();
}

const buildCirclePath = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const ICONS = {
  home: "M3 11l9-8 9 8M5 10v10h5v-6h4v6h5V10",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 18v3",
  activity: "M4 5h7M8 10h9M12 15h8M4 20h16",
  exit: "M13 4H5v16h8M10 12h11M17 8l4 4-4 4",
  memory: "M6 3h12v18l-6-4.5L6 21z",
  checklist: "M4 6l1.5 1.5L8 5M4 12l1.5 1.5L8 11M4 18l1.5 1.5L8 17M12 6h8M12 12h8M12 18h8",
  devices: `M8 3h8a2 2 0 0 1 2 2v14a2 2 0 0 1-2 2H8a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zM12 7v.1${buildCirclePath(12, 14.5, 3)}`,
  people: `${buildCirclePath(9, 8, 3.5)}M2.5 20a6.5 6.5 0 0 1 13 0M16 4.8a3.5 3.5 0 0 1 0 6.4M18 14.5a6.5 6.5 0 0 1 3.5 5.5`,
  skills: "M11 3l2 6 6 2-6 2-2 6-2-6-6-2 6-2zM19 17v4M17 19h4",
  approvals: "M12 3l8 3v6c0 4.5-3.5 8-8 9-4.5-1-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  settings: `M4 7h9M19 7h1M4 17h1M11 17h9${buildCirclePath(16, 7, 2.5)}${buildCirclePath(8, 17, 2.5)}`,
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  account: `${buildCirclePath(8, 15, 4.5)}M11.5 12L20 3.5M16.5 7l3 3`,
  more: "M4 7h16M4 12h16M4 17h16",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  clock: `${buildCirclePath(12, 12, 9)}M12 7v5l3 2`,
  image: `M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5${buildCirclePath(15.5, 9, 1)}`,
  send: "M12 19V5M6 11l6-6 6 6",
  check: "M5 12.5l4.5 4.5L19 7.5",
};

export const renderIcon = (name) =>
  renderSvg({ class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, ICONS[name]);
