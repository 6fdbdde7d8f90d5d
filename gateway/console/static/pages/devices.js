import { callOperation, state } from "../api.js";
import { createPollingView } from "../async_views.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatCount, formatDateTime, joinDetails } from "../format.js";
import { createConfirmDialog, showFormDialog } from "../forms.js";
import { buildDeviceFields, renderEnrollment, showCredentials } from "./devices/enrollment.js";
import { renderFirmware } from "./devices/firmware.js";

async function loadDevices() {
  const [devices, ...others] = await Promise.all([
    callOperation("list_devices"),
    callOperation("list_esphome_devices"),
    callOperation("list_wyoming_hosts"),
  ]);
  const problems = new Map(others.flat().map((status) => [status.id, status.problem]));
  return devices.map((device) => ({
    ...device,
    seen: device.online ? null : device.seen,
    problem: problems.get(device.id),
  }));
}

function renderDevice(device, refresh) {
  const selector = { name: device.id };
  const saveDevice = async ({ name, person, language, ...values }) => {
    if (name !== device.name) await callOperation("rename_device", { ...selector, new_name: name });
    const owner = person ? { person } : { shared: true };
    await callOperation("update_device", { ...selector, ...values, language: language || null, ...owner });
  };
  const editDevice = async () => {
    const fields = await buildDeviceFields(device);
    showFormDialog("Edit a device", "Save", { fields, onSubmit: saveDevice, onDone: refresh });
  };
  const rotateToken = createConfirmDialog("Replace its token?", "Replace", {
    text: "The old one stops working at once. A paired device fetches the new one by itself; a browser needs a new invitation.",
    onSubmit: () => callOperation("rotate_device_token", selector),
    onDone: showCredentials,
  });
  const revokeDevice = createConfirmDialog(`Revoke ${device.name}?`, "Revoke", {
    text: "It loses its access at once.",
    onSubmit: () => callOperation("revoke_device", selector),
    onDone: refresh,
  });
  const presence = device.online
    ? ui.renderBadge("Connected", "good")
    : device.id === state.device?.id && ui.renderBadge("This browser");
  const detail = joinDetails(
    device.person ?? "Shared",
    device.room,
    device.battery != null && `Battery ${device.battery}%`,
    device.version && `Version ${device.version}`,
    device.plain && "Unencrypted",
    device.local_only && "Never uses the cloud",
    device.seen && `Last seen: ${formatDateTime(device.seen)}`,
  );
  return ui.renderRow(
    ui.renderTile("devices", device.online ? "good" : ""),
    [device.name, " ", presence],
    [detail, device.problem && h("p.error", device.problem)],
    ui.renderButton("Edit", editDevice, "plain", device.name),
    ui.renderButton("New token", rotateToken, "plain", device.name),
    ui.renderButton("Revoke", revokeDevice, "plain.danger", device.name),
  );
}

function renderDevices(devices, refresh) {
  const rows = devices.map((device) => renderDevice(device, refresh));
  const list = ui.renderList(rows, ui.renderEmptyState("devices", "No devices yet."));
  const addLink = ui.renderLink("Add a device", "devices/add", "button.primary");
  return ui.renderCard(formatCount(devices.length, "device"), addLink, list);
}

export const tabs = {
  all: ["Devices", async () => createPollingView(loadDevices, renderDevices, 5)],
  add: ["Add", renderEnrollment],
  firmware: ["Firmware", renderFirmware],
};
