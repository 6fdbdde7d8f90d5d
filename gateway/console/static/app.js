// Entry point: the hash router and the navigation.

import { callOperation, refreshState, state } from "./api.js";
import { createAsyncView, renderError } from "./async_views.js";
import { renderLink } from "./components.js";
import { h, renderIcon, setChildren } from "./dom.js";
import { renderJoinPage, renderSetupPage, renderSignInPage } from "./login.js";

// By URL path. Each module in pages/ exports `tabs`: {tab path: [label, render(refresh, signal)]}.
const PAGES = {
  home: { label: "Home", module: "dashboard", icon: "home" },
  talk: { label: "Talk", module: "voice_chat", icon: "microphone" },
  everyday: { label: "Everyday", module: "organizer", icon: "checklist" },
  activity: { label: "Activity", module: "activity", icon: "activity" },
  approvals: { label: "Approvals", module: "approvals", icon: "approvals" },
  ledger: { label: "What left the house", module: "egress_log", icon: "exit" },
  memory: { label: "Memory", module: "memory", icon: "memory" },
  devices: { label: "Devices", module: "devices", icon: "devices" },
  people: { label: "People", module: "people", icon: "people" },
  skills: { label: "Skills", module: "skills", icon: "skills" },
  settings: { label: "Settings", module: "settings", icon: "settings" },
  upkeep: { label: "Upkeep", module: "maintenance", icon: "pulse" },
  account: { label: "Account", module: "account", icon: "account" },
};
const MOBILE_NAV_LINK_COUNT = 4;
const POLL_INTERVAL_MS = 5000;

const approvalCounters = [h("span.count"), h("span.count")]; // on the Approvals link and the More button
let pageAbortController = new AbortController(); // aborted on navigation
let renderedRevealed = false;

function renderNavigation(current) {
  const toggleMenu = (open) => (moreButton.ariaExpanded = nav.classList.toggle("open", open));
  const links = Object.entries(PAGES).map(([name, { label, icon }], index) => {
    const props = { href: `#/${name}`, "aria-current": name === current && "page" };
    const content = [renderIcon(icon), h("span", label), name === "approvals" && approvalCounters[0]];
    const selector = index < MOBILE_NAV_LINK_COUNT ? "a" : "a.overflow";
    return h(selector, { ...props, onclick: () => toggleMenu(false) }, content);
  });
  const moreProps = { "aria-expanded": "false", onclick: () => toggleMenu() };
  const moreButton = h("button.more", moreProps, renderIcon("more"), "More", approvalCounters[1]);
  links.splice(MOBILE_NAV_LINK_COUNT, 0, moreButton);
  const brand = h(".brand", h("img", { src: "flame.svg", alt: "" }), "Hearth");
  const onkeydown = (event) => event.key === "Escape" && toggleMenu(false);
  const nav = h("nav", { "aria-label": "Pages", onkeydown }, brand, links);
  return nav;
}

async function renderPage(name, requestedTab, signal) {
  const { tabs, getHeading, description } = await import(`./pages/${PAGES[name].module}.js`);
  const activeTab = Object.hasOwn(tabs, requestedTab) ? requestedTab : Object.keys(tabs)[0];
  const links = Object.entries(tabs).map(([tab, [label]]) =>
    h("a", { href: `#/${name}/${tab}`, "aria-current": tab === activeTab && "page" }, label),
  );
  document.title = `${PAGES[name].label} · Hearth`;
  const heading = h("h1", { tabindex: -1 }, getHeading?.() ?? PAGES[name].label);
  return h(`main.page-${name}`, [
    h("header", heading, description && h("p.muted", description)),
    links.length > 1 && h(".tabs", links),
    createAsyncView((refresh) => tabs[activeTab][1](refresh, signal)),
  ]);
}

async function renderRoute(signal) {
  renderedRevealed = (await refreshState()).revealed;
  const { setup, join } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [, requestedPage, tab] = location.hash.split("/");
  if (setup) return renderSetupPage(setup);
  if (join) return renderJoinPage(join);
  if (state.owner) {
    const name = Object.hasOwn(PAGES, requestedPage) ? requestedPage : "home";
    updateApprovalCount();
    return h(".layout", renderNavigation(name), await renderPage(name, tab, signal));
  }
  if (!state.device || (requestedPage && requestedPage !== "talk")) return renderSignInPage();
  const page = await renderPage("talk", "", signal);
  return h(".standalone", page, renderLink("Owner’s sign-in", "home", "muted"));
}

async function renderApp() {
  pageAbortController.abort();
  const { signal } = (pageAbortController = new AbortController());
  const renderErrorPage = (error) => h("main.auth-page", renderError(error, renderApp));
  const content = await renderRoute(signal).catch(renderErrorPage);
  if (signal.aborted) return;
  setChildren(document.body, content, document.querySelector(".toast"));
  scrollTo(0, 0);
  (document.querySelector("[autofocus]") ?? document.querySelector("h1"))?.focus({ preventScroll: true });
}

async function updateApprovalCount() {
  const approvals = await callOperation("list_approvals").catch(() => []);
  for (const counter of approvalCounters) setChildren(counter, approvals.length || "");
}

async function pollState() {
  if (!state.owner || document.hidden) return;
  await refreshState().catch(() => {});
  // Re-render when the visibility changes, unless that would discard unsaved input.
  const isStale = renderedRevealed !== state.revealed && !document.querySelector("dialog[open], .dirty");
  if (!state.owner || isStale) renderApp();
  else updateApprovalCount();
}

addEventListener("hashchange", renderApp);
addEventListener("authchange", renderApp);
addEventListener("approvalchange", updateApprovalCount);
setInterval(pollState, POLL_INTERVAL_MS);
renderApp();
