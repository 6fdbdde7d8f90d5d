import { callOperation } from "../api.js";
import { createPollingView } from "../async_views.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatDateTime, formatOwner, formatTitle, joinDetails } from "../format.js";
import { promptReveal } from "../visibility.js";

export const description = "High-risk actions wait here for an hour, and run only if you approve.";

function renderApproval(approval, refresh) {
  const createHandler = (operation, successMessage) => async () => {
    const result = await callOperation(operation, { id: approval.id }).finally(refresh);
    const failed = operation === "approve_call" && result.status !== "ok";
    ui.showToast(failed ? `It was approved, but failed. ${result.message ?? ""}` : successMessage, failed);
    dispatchEvent(new Event("approvalchange"));
  };
  const isVisible = approval.arguments !== null;
  const formatValue = (value) => (typeof value === "string" && value ? value : JSON.stringify(value));
  const callArguments = JSON.parse(approval.arguments) ?? {};
  const pairs = Object.entries(callArguments).map(([key, value]) => [key, formatValue(value)]);
  const warning = "Hearth had just read a page or a document. The idea may have come from there.";
  return ui.renderCard(formatTitle(approval.tool), null, [
    h("p.muted", joinDetails(formatOwner(approval.person), approval.device, formatDateTime(approval.at))),
    isVisible ? ui.renderDefinitionList(pairs) : ui.renderMaskedText(approval.person),
    approval.after_outside_content && ui.renderNotice("warn", h("p", warning)),
    h(".actions", [
      ui.renderButton("Deny", createHandler("deny_call", "Denied."), "", approval.tool),
      isVisible
        ? ui.renderButton("Approve", createHandler("approve_call", "Done."), "primary", approval.tool)
        : ui.renderButton("Show it to decide", promptReveal, "primary"),
    ]),
  ]);
}

const renderApprovals = (approvals, refresh) =>
  approvals.length
    ? approvals.map((approval) => renderApproval(approval, refresh))
    : ui.renderPanel(ui.renderEmptyState("approvals", "Nothing is waiting for you."));

export const tabs = {
  waiting: ["Waiting", async () => createPollingView(() => callOperation("list_approvals"), renderApprovals)],
};
