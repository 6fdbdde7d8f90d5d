// Views that load their data asynchronously and can be refreshed.

import { renderButton, renderNotice } from "./components.js";
import { h, setChildren } from "./dom.js";

export const renderError = (error, retry) =>
  renderNotice("bad", h("p", { role: "alert" }, error.message), renderButton("Try again", retry));

/** Returns an element that `render(refresh)` fills. A refresh preserves the keyboard focus. */
export function createAsyncView(render) {
  const element = h(".region", { tabindex: -1 });
  const listControls = () => [...element.querySelectorAll("a, button, input, select, textarea, summary")];
  const getControlKey = (control) => control.ariaLabel ?? (control.name || control.textContent);
  let latestRenderId = 0;
  element.refresh = async () => {
    const renderId = ++latestRenderId;
    const content = await render(element.refresh).catch((error) => renderError(error, element.refresh));
    if (renderId !== latestRenderId) return;
    const focused = listControls().find((control) => control === document.activeElement);
    const findMatches = () =>
      listControls().filter((control) => getControlKey(control) === getControlKey(focused));
    // If the key is ambiguous, restoring the focus would let a second Enter act on the next row.
    const wasUnique = focused && findMatches().length === 1;
    setChildren(element, content);
    const replacement = wasUnique ? findMatches()[0] : null;
    if (focused) (replacement ?? element).focus({ preventScroll: true });
  };
  element.refresh();
  return element;
}

/** Polls `load` while the view is in the document, and refreshes when the result changes. */
export function createPollingView(load, render, intervalSeconds = 3) {
  let renderedJson;
  const element = createAsyncView(async (refresh) => {
    const data = await load();
    renderedJson = JSON.stringify(data);
    return render(data, refresh);
  });
  const timer = setInterval(async () => {
    if (!element.isConnected) return clearInterval(timer);
    if (document.hidden || document.querySelector("dialog[open]")) return;
    const data = await load().catch(() => undefined);
    if (data !== undefined && JSON.stringify(data) !== renderedJson) element.refresh();
  }, intervalSeconds * 1000);
  return element;
}

/** A list with cursor pagination. `load` receives the last row's `place` as `before`. */
export async function createPagedList(load, limit, render, fallback) {
  const list = h("ul.rows");
  let before = null;
  const loadNextPage = async () => {
    const page = await load({ before, limit });
    list.append(...page.map(render));
    before = page.at(-1)?.place;
    moreButton.hidden = page.length < limit;
  };
  const moreButton = renderButton("Show older", loadNextPage, "wide");
  await loadNextPage();
  return list.childElementCount ? [list, moreButton] : fallback;
}

/** Calls `render` when the element is first opened. */
export function createLazyDetails(summary, render) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(createAsyncView(render)), { once: true });
  return details;
}
