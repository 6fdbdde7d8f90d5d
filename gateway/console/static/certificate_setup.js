// The only page on the plaintext port: installing the hub's CA certificate. It handles no credentials.

import { renderAuthPage } from "./components.js";
import { h, setChildren } from "./dom.js";

const STEPS = {
  iPhone: [
    "In Safari, tap Download the certificate, then Allow.",
    "Open Settings, tap Profile Downloaded, and compare the fingerprint under More Details. Tap Install.",
    "In Settings, go to General, About, Certificate Trust Settings, and switch NAME on.",
    "Come back to this page.",
  ],
  Android: [
    "Tap Download the certificate, and keep the file. If Android says to install it in Settings, close that message.",
    "In Settings, search for “CA certificate”, tap Install anyway, and choose hearth-ca.crt.",
    "Compare the fingerprint under Trusted credentials, User, NAME.",
    "Come back to this page in Chrome.",
  ],
  Computer: [
    "Download the certificate, and compare its fingerprint.",
    "On a Mac, open it, find NAME in Keychain Access, and set it to Always Trust.",
    "On Windows, open it, and install it under Trusted Root Certification Authorities.",
    "On Linux, import it as an authority in your browser’s certificate settings.",
  ],
};
const PROBE_INTERVAL_MS = 2000;

const hub = await (await fetch("trust.json")).json();
const tlsOrigin = `https://${location.hostname}:${hub.port}`;
const getConsoleUrl = () => `${tlsOrigin}/console/${location.hash}`;

async function probeTls() {
  try {
    await fetch(`${tlsOrigin}/healthz`, { mode: "no-cors", cache: "no-store" });
    location.replace(getConsoleUrl());
  } catch {
    setTimeout(probeTls, PROBE_INTERVAL_MS);
  }
}

const stepList = h("ol.steps");
const renderPlatformButton = (name) => h("button", { onclick: () => selectPlatform(name) }, name);
const platformButtons = Object.keys(STEPS).map(renderPlatformButton);

function selectPlatform(name) {
  for (const button of platformButtons) button.ariaPressed = button.textContent === name;
  setChildren(stepList, [STEPS[name].map((step) => h("li", step.replace("NAME", hub.name)))]);
}

const userAgent = navigator.userAgent;
const isApple =
  /iPhone|iPad/.test(userAgent) || (userAgent.includes("Macintosh") && navigator.maxTouchPoints > 1);
selectPlatform(isApple ? "iPhone" : userAgent.includes("Android") ? "Android" : "Computer");
const text = "Once for each phone or computer. It keeps your password and your voice private on the network.";
setChildren(document.body, [
  renderAuthPage("Let this device trust your hub", text, [
    h("section.card", [
      h("a.button.primary.wide", { href: "hearth-ca.crt" }, "Download the certificate"),
      h(".tabs", { role: "group", "aria-label": "Kind of device" }, platformButtons),
      stepList,
      h("h2", "Fingerprint (SHA-256)"),
      h("code.fingerprint", hub.fingerprint),
      h("small.muted", "It must be the one that the hub printed, or that the console’s Account page shows."),
    ]),
    h("p.muted", "This page moves on by itself once the hub is trusted."),
    h("a.button", { href: getConsoleUrl() }, "Continue"),
  ]),
]);
probeTls();
