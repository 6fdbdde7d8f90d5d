import { callOperation } from "../api.js";
import { createLazyDetails, createPollingView } from "../async_views.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatCount, formatTitle, joinDetails } from "../format.js";
import { promptReveal } from "../visibility.js";

export const description = "What Hearth can do, and whether it is working.";

const STATE_VARIANTS = {
  running: "good",
  starting: "",
  disabled: "",
  stopped: "warn",
  down: "bad",
  broken: "bad",
};
const RISK_BADGES = {
  low: ["Runs at once", "good"],
  medium: ["Asks first", "warn"],
  high: ["Needs approval", "bad"],
};

async function renderSkills() {
  const health = await callOperation("get_skill_status");
  const renderSkill = ({ name, description, example, ready, local_only }) => {
    const status = ready ? ui.renderBadge("Ready", "good") : ui.renderBadge("Not set up");
    const content = [h("p.muted", description), example && h("p.example", `“${example}”`)];
    return ui.renderCard(formatTitle(name), [local_only && ui.renderBadge("Stays at home"), status], content);
  };
  const skills = health.skills.sort((a, b) => b.ready - a.ready);
  return [
    health.problems.map((problem) => ui.renderNotice("warn", h("p", problem))),
    h(".columns.even", skills.map(renderSkill)),
  ];
}

function renderServer({ name, state, tools, outside, problem, stderr, hidden }) {
  const badge = ui.renderBadge(formatTitle(state), STATE_VARIANTS[state]);
  const details = [
    joinDetails(formatCount(tools.length, "tool"), outside ? "Counts as outside the house" : "At home"),
    problem && h("p.error", problem),
    stderr && createLazyDetails("Its last words", async () => h("pre", { tabindex: 0 }, stderr)),
    hidden && ui.renderButton("Show its last words", promptReveal, "plain"),
  ];
  return ui.renderRow(ui.renderTile("skills", STATE_VARIANTS[state]), [name, " ", badge], details);
}

function renderServerList(servers) {
  const emptyState = ui.renderEmptyState("skills", "No MCP servers are listed in the hub’s mcp.json.");
  return ui.renderPanel(ui.renderList(servers.map(renderServer), emptyState));
}

const renderServers = async () =>
  createPollingView(() => callOperation("list_mcp_servers"), renderServerList);

async function renderTools() {
  const renderTool = ({ name, skill, outside, risk }) => {
    const details = joinDetails(formatTitle(skill), outside && `Goes to ${outside}`);
    return ui.renderRow(null, h("code", name), details, ui.renderBadge(...RISK_BADGES[risk]));
  };
  return ui.renderPanel(ui.renderList((await callOperation("list_tools")).map(renderTool)));
}

export const tabs = {
  skills: ["Skills", renderSkills],
  servers: ["MCP servers", renderServers],
  tools: ["Tools", renderTools],
};
