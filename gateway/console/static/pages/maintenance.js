import { callOperation } from "../api.js";
import * as ui from "../components.js";
import { h, setChildren } from "../dom.js";
import { formatDateTime, formatSize, formatTitle, joinDetails } from "../format.js";
import * as forms from "../forms.js";

const STATE_BADGES = { fail: ["Needs mending", "bad"], warn: ["Worth a look", "warn"], ok: ["Fine", "good"] };

/** Returns the backup warnings, most urgent first. */
export const getBackupNotices = (status) =>
  [
    status.problem,
    status.passphrase_set === false &&
      "Set a passphrase for your backups. Until then they open only with this hub’s key, and are lost with it.",
    status.second_disk === false &&
      "Put your backups on a second disk. They are on the hub’s own, and would fail with it.",
  ].filter(Boolean);

const renderInlineCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

async function renderCheckResults() {
  const order = Object.keys(STATE_BADGES);
  const results = await callOperation("run_filtered_checks");
  results.sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const renderResult = ({ part, state, found: detail, mend: remediation }) =>
    ui.renderRow(
      ui.renderTile(state === "ok" ? "check" : "pulse", STATE_BADGES[state][1]),
      [formatTitle(part), " ", ui.renderBadge(...STATE_BADGES[state])],
      [renderInlineCode(detail), remediation && h("p.remediation", renderInlineCode(remediation))],
    );
  return ui.renderList(results.map(renderResult));
}

async function renderHealth() {
  const hint =
    "It looks at the network, models, disk and clock, and sends the cloud, if any, one fixed question.";
  const results = h(".region", ui.renderEmptyState("pulse", hint));
  const runChecks = async () => setChildren(results, await renderCheckResults());
  const renderAfterRestart = () => forms.waitForRestart().then(() => dispatchEvent(new Event("authchange")));
  const restartHub = forms.createFormDialog("Restart the hub?", "Restart", {
    text: "Devices reconnect by themselves, and no reminder is lost.",
    onSubmit: () => callOperation("restart_daemon"),
    onDone: renderAfterRestart,
  });
  const actions = [
    ui.renderButton("Restart", restartHub),
    ui.renderButton("Check now", runChecks, "primary"),
  ];
  return ui.renderCard("Check-up", actions, results);
}

async function renderBackups(refresh) {
  const status = await callOperation("get_backup_status");
  const setPassphrase = forms.createFormDialog("The backups’ passphrase", "Save", {
    text: "Write it down. Without it, no backup can be restored on another machine. Earlier backups keep theirs.",
    fields: [
      { ...forms.buildPasswordField("passphrase", "Passphrase", true), help: "At least 12 characters." },
      { ...forms.buildPasswordField("repeated", "The passphrase again", true), help: undefined },
    ],
    onSubmit: ({ passphrase, repeated }) => {
      if (passphrase !== repeated) throw new Error("The two passphrases differ.");
      return callOperation("configure_backups", { passphrase });
    },
    onDone: refresh,
  });
  const setDirectory = forms.createFormDialog("Where backups go", "Save", {
    text: "A folder on the hub’s machine. Another disk is best, such as one under /mnt.",
    fields: [{ name: "directory", label: "Folder", value: status.folder, required: true }],
    onSubmit: (values) => callOperation("configure_backups", values),
    onDone: refresh,
  });
  const createBackup = async () => {
    await callOperation("create_backup").then(refresh);
    ui.showToast("Backed up.");
  };
  const renderBackup = ({ verified, at, bytes, file }) => {
    const details = joinDetails(
      formatSize(bytes),
      verified ? "verified" : "not verified",
      file.split("/").pop(),
    );
    return ui.renderRow(ui.renderTile("lock", verified ? "good" : "warn"), formatDateTime(at), details);
  };
  return [
    ...getBackupNotices(status).map((text) => ui.renderNotice("warn", h("p", renderInlineCode(text)))),
    ui.renderCard("Nightly backups", null, [
      ui.renderDefinitionList([
        ["Folder", status.folder],
        ["When", `At ${status.hour}:00, kept for ${status.keep_days} days`],
        ["Disk", `${formatSize(status.store_bytes)} stored, ${formatSize(status.free_bytes)} free`],
      ]),
      h(".actions", [
        ui.renderLink("Schedule", "settings", "button.plain"),
        ui.renderButton("Change the folder", setDirectory),
        status.passphrase_set
          ? ui.renderButton("Change the passphrase", setPassphrase)
          : ui.renderButton("Set a passphrase", setPassphrase, "primary"),
      ]),
    ]),
    ui.renderCard("Made so far", ui.renderButton("Back up now", createBackup, "primary"), [
      ui.renderList(status.backups.map(renderBackup), ui.renderEmptyState("lock", "No backup yet.")),
    ]),
  ];
}

async function renderMetrics(refresh) {
  const { enabled, url } = await callOperation("get_metrics_status");
  const showToken = async ({ token }) => {
    await refresh();
    forms.showMessageDialog("Copy this now", [
      h("p.muted", "Give it to Prometheus as a bearer token. It is not shown again."),
      ui.renderCopyField(token),
    ]);
  };
  const rotateToken = forms.createConfirmDialog("Replace the token?", "Replace", {
    text: "The old one stops working.",
    onSubmit: () => callOperation("create_metrics_token"),
    onDone: showToken,
  });
  const enableMetrics = () => callOperation("create_metrics_token").then(showToken);
  const disableMetrics = () => callOperation("delete_metrics_token").then(refresh);
  const actions = enabled
    ? [ui.renderButton("Switch off", disableMetrics), ui.renderButton("New token", rotateToken)]
    : ui.renderButton("Switch on", enableMetrics, "primary");
  return ui.renderCard("Prometheus", enabled ? ui.renderBadge("On", "good") : ui.renderBadge("Off"), [
    h("p.muted", "Counts and times, with nothing that was said."),
    enabled && ui.renderCopyField(url),
    h(".actions", actions),
  ]);
}

export const tabs = {
  health: ["Health", renderHealth],
  backups: ["Backups", renderBackups],
  metrics: ["Metrics", renderMetrics],
};
