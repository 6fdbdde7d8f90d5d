// Firmware releases, rollouts and signing keys.

import { callOperation } from "../../api.js";
import { createPollingView } from "../../async_views.js";
import * as ui from "../../components.js";
import { h } from "../../dom.js";
import { formatSize, formatTitle, joinDetails } from "../../format.js";
import { createConfirmDialog, createFormDialog, createSubmitHandler, showFormDialog } from "../../forms.js";

const STATE_VARIANTS = { halted: "bad", failed: "bad", done: "good", confirmed: "good", current: "good" };

function renderStatus({ keys, releases, rollouts, devices }, refresh) {
  const startRollout = ({ version, hardware }) => {
    const candidates = devices.filter((device) => device.hardware === hardware);
    const options = [["", "Whichever asks first"], ...candidates.map((device) => [device.id, device.name])];
    showFormDialog(`Roll out ${version}`, "Roll out", {
      text: "One device tries it first. The others follow once it has come back healthy.",
      fields: [{ name: "canary", label: "First device", kind: "choice", options }],
      onSubmit: ({ canary }) => callOperation("start_rollout", { version, hardware, canary: canary || null }),
      onDone: refresh,
    });
  };
  const renderRollout = ({ version, hardware, state, updated, left, reason }) => {
    const haltRollout = () => callOperation("halt_rollout", { hardware }).then(refresh);
    const progress = { max: updated + left || 1, value: updated, "aria-label": "Devices updated" };
    return ui.renderRow(
      ui.renderTile("devices", STATE_VARIANTS[state]),
      [`${version} for ${hardware} `, ui.renderBadge(formatTitle(state), STATE_VARIANTS[state])],
      [joinDetails(`${updated} updated`, `${left} to go`, reason), h("progress", progress)],
      state === "running" && ui.renderButton("Halt", haltRollout, "plain.danger", hardware),
    );
  };
  const renderRelease = (release) =>
    ui.renderRow(
      null,
      `${release.version} for ${release.hardware}`,
      joinDetails(`Release ${release.sequence}`, formatSize(release.size)),
      ui.renderButton("Roll out", () => startRollout(release), "plain", release.version),
    );
  const renderDevice = (device) =>
    ui.renderRow(
      null,
      device.name,
      joinDetails(device.hardware, device.version, device.reason),
      device.step && ui.renderBadge(formatTitle(device.step), STATE_VARIANTS[device.step]),
    );
  const renderKey = (key) => {
    const distrustKey = createConfirmDialog("Stop trusting this key?", "Stop trusting", {
      text: "Its releases are no longer offered.",
      onSubmit: () => callOperation("distrust_firmware_key", { key }),
      onDone: refresh,
    });
    const button = ui.renderButton("Stop trusting", distrustKey, "plain.danger", key);
    return ui.renderRow(null, h("code", key), null, button);
  };
  const publishRelease = createFormDialog("Upload a release", "Upload", {
    text: "It must be signed by a key that the hub trusts.",
    fields: [{ name: "file", label: "The release file", kind: "file", required: true }],
    onSubmit: createSubmitHandler("publish_firmware"),
    onDone: refresh,
  });
  const trustKey = createFormDialog("Trust a key", "Upload", {
    text: "Whoever holds its private half can sign firmware for your devices.",
    fields: [{ name: "file", label: "The public key", kind: "file", required: true }],
    onSubmit: createSubmitHandler("trust_firmware_key"),
    onDone: refresh,
  });
  const noReleases = ui.renderEmptyState("devices", "No firmware has been uploaded.");
  return [
    rollouts.length > 0 && ui.renderCard("Rollouts", null, ui.renderList(rollouts.map(renderRollout))),
    ui.renderCard("Releases", ui.renderButton("Upload a release", publishRelease, "primary"), [
      ui.renderList(releases.map(renderRelease), noReleases),
    ]),
    devices.length > 0 && ui.renderCard("What devices run", null, ui.renderList(devices.map(renderDevice))),
    ui.renderCard("Signing keys", ui.renderButton("Trust a key", trustKey), [
      ui.renderList(keys.map(renderKey), h("p.muted", "None is trusted yet.")),
    ]),
  ];
}

export const renderFirmware = async () =>
  createPollingView(() => callOperation("get_firmware_status"), renderStatus);
