import { callAuthAndRender, refreshState, state } from "../api.js";
import * as ui from "../components.js";
import { h, renderIcon, setChildren } from "../dom.js";
import { createConfirmDialog } from "../forms.js";
import { VoiceClient } from "../voice_client.js";

const SUGGESTIONS = [
  "What time is it?",
  "Set a timer for five minutes",
  "Add milk to the shopping list",
  "Tell me a joke",
];
const IDLE_STATUS = "Hold to talk";
const MAX_BUBBLES = 200;
const MICROPHONE_ERRORS = {
  NotAllowedError: "Allow the microphone for this page in the browser’s settings, or type instead.",
  NotFoundError: "This device has no microphone. Type instead.",
};

async function renderVoiceChat(refresh, signal) {
  signal.throwIfAborted();
  if (!state.device) {
    const enrollBrowser = () => callAuthAndRender("enroll_browser");
    return ui.renderPanel(
      ui.renderEmptyState("microphone", "Make this browser a device of yours, to talk to Hearth from here."),
      h(".region.centered", ui.renderButton("Use this browser", enrollBrowser, "primary")),
    );
  }
  const suggestions = SUGGESTIONS.map((text) => ui.renderButton(text, () => sendText(text), "chip"));
  const hint = h("p.muted", "Hold the button and speak, or try one of these.");
  const placeholder = h(".suggestions", hint, suggestions);
  const log = h(".log", { role: "log", "aria-label": "Conversation" }, placeholder);
  const status = h("p.status", { role: "status" }, IDLE_STATUS);
  let replyBubble = null;

  function appendBubble(kind, ...content) {
    placeholder.remove();
    if (log.childElementCount >= MAX_BUBBLES) log.firstChild.remove();
    const bubble = log.appendChild(h(`p.bubble.${kind}`, ...content));
    log.scrollTop = log.scrollHeight;
    return bubble;
  }

  const client = new VoiceClient(async (message) => {
    if (message.type === "transcript") appendBubble("user", message.text);
    if (message.type === "holding") setChildren(status, message.text);
    if (message.type === "reply") {
      (replyBubble ??= appendBubble("reply")).append(message.text);
      setChildren(status, "Answering…");
    }
    if (message.type === "announce") showAnnouncement(message);
    if (message.type === "error" && !replyBubble) appendBubble("reply.bad", message.message);
    if (["done", "error", "closed"].includes(message.type)) {
      replyBubble = null;
      setChildren(status, IDLE_STATUS);
    }
    log.scrollTop = log.scrollHeight;
    if (message.type === "closed" && !(await refreshState().catch(() => state)).device) {
      dispatchEvent(new Event("authchange"));
    }
  });

  function showAnnouncement({ id, text }) {
    const acknowledgeAnnouncement = () => {
      client.send({ type: "ack", id });
      client.stopPlayback();
      ackButton.remove();
    };
    const ackButton = ui.renderButton("Got it", acknowledgeAnnouncement);
    appendBubble("reply.announcement", text, ackButton);
    replyBubble = h("p"); // discards the reply messages, which repeat the text
  }

  function showError(error) {
    appendBubble("reply.bad", MICROPHONE_ERRORS[error.name] ?? error.message);
    setChildren(status, IDLE_STATUS);
  }

  function sendText(text) {
    replyBubble = null;
    appendBubble("user", text);
    setChildren(status, "Thinking…");
    return client.sendText(text).catch(showError);
  }

  async function startRecording() {
    if (talkButton.ariaPressed === "true") return;
    talkButton.ariaPressed = "true";
    replyBubble = null;
    setChildren(status, "One moment…");
    const showLevel = (level) => {
      talkButton.style.setProperty("--level", level);
      if (status.textContent === "One moment…") setChildren(status, "Listening…");
    };
    try {
      const wasRecorded = await client.recordTurn(showLevel);
      if (status.textContent !== IDLE_STATUS)
        setChildren(status, wasRecorded ? "Thinking…" : "Keep holding while you speak");
    } catch (error) {
      showError(error);
    }
    talkButton.ariaPressed = "false";
    talkButton.style.setProperty("--level", 0);
  }

  const stopRecording = () => client.stopRecording();
  const createKeyHandler = (action) => (event) => {
    if (![" ", "Enter"].includes(event.key)) return;
    event.preventDefault();
    if (!event.repeat) action();
  };
  const onpointerdown = (event) => {
    talkButton.setPointerCapture(event.pointerId);
    startRecording();
  };
  const talkProps = {
    "aria-label": IDLE_STATUS,
    "aria-pressed": "false",
    onpointerdown,
    onlostpointercapture: stopRecording,
    onblur: stopRecording,
    onkeydown: createKeyHandler(startRecording),
    onkeyup: createKeyHandler(stopRecording),
    oncontextmenu: (event) => event.preventDefault(),
  };
  const talkButton = h("button.push-to-talk", talkProps, renderIcon("microphone"));

  const inputProps = { placeholder: "Or type…", maxlength: 8000, autocomplete: "off" };
  const input = h("input", { "aria-label": "Type instead", ...inputProps });
  const sendButton = h("button.primary", { "aria-label": "Send" }, renderIcon("send"));
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) sendText(input.value);
    input.value = "";
  };
  const revokeBrowser = createConfirmDialog("Stop using this browser?", "Stop using it", {
    text: "It will no longer be a device of Hearth’s.",
    onSubmit: () => callAuthAndRender("revoke_browser"),
  });

  signal.addEventListener("abort", () => client.close());
  client.connect().catch(() => {});
  const form = h("form.text-input", { onsubmit }, input, sendButton);
  const revokeButton = ui.renderButton("Stop using it", revokeBrowser, "plain");
  const footer = h("small.muted", `This browser is “${state.device.name}”.`, revokeButton);
  return h(".talk", log, talkButton, status, form, footer);
}

export const tabs = { talk: ["Talk", renderVoiceChat] };
