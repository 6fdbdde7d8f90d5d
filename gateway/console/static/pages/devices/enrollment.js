// The methods of enrolling a device.

import { callOperation } from "../../api.js";
import { createPollingView } from "../../async_views.js";
import * as ui from "../../components.js";
import { h } from "../../dom.js";
import { formatCount, joinDetails, LANGUAGES } from "../../format.js";
import { buildPersonField, createSubmitHandler, showFormDialog, showMessageDialog } from "../../forms.js";

const ESPHOME_KEY_HELP = "Leave it empty for a new device, which is given one.";

export const buildDeviceFields = async (device = {}) => [
  { name: "name", label: "Name", required: true, value: device.name, maxlength: 80 },
  buildPersonField(await callOperation("list_people"), "Whose", device.person),
  { name: "room", label: "Room", value: device.room, maxlength: 80 },
  {
    name: "language",
    label: "Language",
    kind: "choice",
    value: device.language,
    options: [...(device.language ? [] : [["", "The hub’s"]]), ...Object.entries(LANGUAGES)],
  },
  { name: "local_only", label: "Never use the cloud", kind: "switch", value: device.local_only },
];

export function showCredentials({ next, url, token, key, id }) {
  const credentials = { "Base URL": url, Token: token, "User name for MQTT": token && id, Key: key };
  const secrets = Object.entries(credentials).filter(([, value]) => value);
  showMessageDialog(secrets.length ? "Copy this now" : "Almost there", [
    h("p.muted", next, secrets.length > 0 && " It is not shown again."),
    secrets.map(([label, value]) => [h("h3", label), ui.renderCopyField(value)]),
  ]);
}

/** Shows the common device fields, between the operation's own fields in `before` and `after`. */
async function showEnrollmentDialog(heading, operation, { before = [], after = [], device, ...options }) {
  const fields = [...before, ...(await buildDeviceFields(device)), ...after];
  const onSubmit = createSubmitHandler(operation);
  showFormDialog(heading, "Add", { fields, onSubmit, onDone: showCredentials, ...options });
}

async function invitePhone() {
  const [name, person] = await buildDeviceFields();
  const hint = "It works once, within an hour. The phone can talk to Hearth, and cannot open the console.";
  showFormDialog("Invite a phone", "Invite", {
    fields: [{ ...name, placeholder: "Anna’s phone" }, person],
    onSubmit: createSubmitHandler("create_console_invitation"),
    onDone: (invitation) =>
      showMessageDialog("Scan this with the phone", [
        ui.renderQrCode(invitation.qr),
        ui.renderCopyField(invitation.link),
        h("p.muted", hint),
      ]),
  });
}

const inviteDevice = () =>
  showEnrollmentDialog("Invite a device", "create_pairing_invitation", {
    onDone: ({ qr: svg, code, link }) =>
      showMessageDialog("Give this to the device", [
        ui.renderImage(svg, "image/svg+xml", { class: "qr", alt: "QR code" }),
        ui.renderCopyField(code),
        ui.renderCopyField(link),
        h("p.muted", "It works once, within five minutes."),
      ]),
  });

function renderPairingWindow({ status, waiting: requests }, refresh) {
  const createHandler = (operation) => () => callOperation(operation).then(refresh);
  const description = "A wearable, a satellite or a xiaozhi gadget. It shows or speaks six digits.";
  if (!status.open)
    return renderMethodCard("devices", "A device with a pairing code", description, [
      ui.renderButton("Start pairing", createHandler("open_pairing"), "primary"),
      ui.renderButton("Invite instead", inviteDevice, "plain"),
    ]);
  const confirmCode = (device) => () =>
    showEnrollmentDialog("Pair a device", "confirm_pairing", {
      text: "If a code that you typed correctly is refused, do not confirm on the device.",
      before: [{ name: "code", label: "The code that it gives", required: true, inputmode: "numeric" }],
      device,
      onDone: (added) => refresh().then(() => showCredentials(added)),
    });
  const renderRequest = (request) =>
    ui.renderRow(
      ui.renderTile("devices", "good"),
      request.name || "A device",
      joinDetails(request.hardware, request.version, request.address),
      ui.renderButton("Enter its code", confirmCode({ name: request.name }), "primary"),
    );
  const hint = `For about ${formatCount(status.minutes, "minute")}, at ${status.address}. A xiaozhi gadget’s OTA address is http://${status.address}/xiaozhi/ota/ (firmware 2.3.0 and 2.4.0 hide that field: see docs/xiaozhi.md)`;
  const emptyState = ui.renderNotice("info", h(".spinner"), h("p", "Now start pairing on the device."));
  return ui.renderCard("Pairing is open", ui.renderButton("Stop pairing", createHandler("close_pairing")), [
    h("p.muted", hint),
    ui.renderList(requests.map(renderRequest), emptyState),
  ]);
}

async function loadPairingWindow() {
  const [{ open, seconds, address }, requests] = await Promise.all([
    callOperation("get_pairing_status"),
    callOperation("list_pairing_requests"),
  ]);
  return { status: { open, address, minutes: Math.ceil(seconds / 60) }, waiting: requests };
}

const enrollEsphomeDevice = (discovered = {}) =>
  showEnrollmentDialog("Adopt an ESPHome device", "adopt_esphome_device", {
    text: "It serves one assistant, so first take its voice away from Home Assistant.",
    before: [
      { name: "host", label: "Its address or name", required: true, value: discovered.node },
      { name: "port", label: "Port", kind: "number", value: discovered.port ?? 6053 },
      { name: "key", label: "Its encryption key", kind: "password", help: ESPHOME_KEY_HELP },
    ],
    after: [{ name: "plain", label: "It cannot take a key: go unencrypted", kind: "switch" }],
    device: { name: discovered.name },
    onDone: (added) => showCredentials({ next: "The device is adopted.", ...added }),
  });

async function discoverEsphomeDevices() {
  const devices = (await callOperation("discover_esphome_devices")).filter((device) => !device.adopted);
  const selectDevice = (device) => () => {
    dialog.close();
    return enrollEsphomeDevice(device);
  };
  const renderDevice = (device) =>
    ui.renderRow(
      ui.renderTile("devices"),
      device.name,
      joinDetails(device.hardware, device.address),
      ui.renderButton("Adopt", selectDevice(device), "primary", device.name),
    );
  const emptyState = h("p.muted", "No new ESPHome device answered. You can still give its address.");
  const dialog = showMessageDialog("On your network", ui.renderList(devices.map(renderDevice), emptyState));
}

const allowWyoming = () =>
  showEnrollmentDialog("Allow Home Assistant", "allow_wyoming_host", {
    text: "Wyoming has no password, so whatever has this address can speak as this device.",
    before: [{ name: "host", label: "Home Assistant’s address", required: true }],
    after: [
      { name: "port", label: "Port on the hub", kind: "number", help: "Leave it empty for the usual one." },
    ],
    device: { name: "Home Assistant" },
  });

const addApiDevice = () =>
  showEnrollmentDialog("Add a gadget", "add_device", {
    after: [
      { name: "plain", label: "It cannot trust the hub’s certificate: go unencrypted", kind: "switch" },
    ],
    onDone: (access) => showCredentials({ next: "Type the base URL into the gadget.", ...access }),
  });

function renderMethodCard(icon, heading, text, ...actions) {
  const description = [ui.renderTile(icon, "accent"), h("h2", heading), h("p.muted", text)];
  return h("section.card.method", description, h(".actions", actions));
}

export const renderEnrollment = async () =>
  h(".columns.even", [
    createPollingView(loadPairingWindow, renderPairingWindow, 1),
    renderMethodCard(
      "microphone",
      "A phone",
      "Anyone in the household can hold a button in their browser, and talk.",
      ui.renderButton("Invite a phone", invitePhone, "primary"),
    ),
    renderMethodCard("home", "Voice PE, or another ESPHome device", "As it is, with no new firmware.", [
      ui.renderButton("Look for one", discoverEsphomeDevices),
      ui.renderButton("Give its address", () => enrollEsphomeDevice(), "plain"),
    ]),
    renderMethodCard(
      "settings",
      "Home Assistant’s own assistant",
      "It can use Hearth’s hearing, voice and answers, over Wyoming.",
      ui.renderButton("Allow it", allowWyoming),
    ),
    renderMethodCard(
      "skills",
      "A gadget that takes an OpenAI address",
      "It gets a base URL and a token of its own.",
      ui.renderButton("Add a gadget", addApiDevice),
    ),
  ]);
