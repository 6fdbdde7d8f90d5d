// Makes a double tap act once. A button ignores input for a moment after it has acted, moved or been
// replaced, because the second tap targeted the previous layout.

const LOCK_MS = 700;
const ROW_ACTIONS = ':is(.row, .card) button[type="button"]';
const SLOW_RESPONSE_MS = 10000; // how long a user may keep tapping during a pending request

const unlockTimers = new WeakMap();
let lastTap = null;

/** Unlike `disabled`, `aria-disabled` keeps the keyboard focus. */
export function lockButton(button) {
  button.ariaDisabled = "true";
  clearTimeout(unlockTimers.get(button));
  const timer = setTimeout(() => (button.ariaDisabled = null), LOCK_MS);
  unlockTimers.set(button, timer);
}

function getPositions() {
  const getPosition = (button) => {
    const { x, y } = button.getBoundingClientRect();
    return `${Math.round(x)},${Math.round(y)}`;
  };
  return new Map([...document.querySelectorAll(ROW_ACTIONS)].map((button) => [button, getPosition(button)]));
}

/** Locks a button that has appeared at the position of the last tap, such as one in a new dialog. */
export function lockButtonUnderTap() {
  if (!lastTap || performance.now() - lastTap.time > SLOW_RESPONSE_MS) return;
  const button = document.elementFromPoint(lastTap.x, lastTap.y)?.closest("button");
  if (button && button !== lastTap.button) lockButton(button);
  lastTap.button = button;
}

/** Runs `changeDom`, then locks each row action that it moved or put in the position of another. */
export function guardLayoutChange(changeDom) {
  const before = getPositions();
  changeDom();
  const replaced = [...before.keys()].some((button) => !button.isConnected);
  for (const [button, position] of getPositions()) {
    if (before.has(button) ? before.get(button) !== position : replaced) lockButton(button);
  }
  lockButtonUnderTap();
}

function filterClick(event) {
  const button = event.target.closest?.("button");
  const isPointer = event.detail > 0; // Enter in a field also clicks its form's submit button
  if (button?.ariaDisabled === "true" && (isPointer || button.type === "button")) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (button && isPointer) {
    lastTap = { x: event.clientX, y: event.clientY, time: performance.now(), button };
  }
}

addEventListener("click", filterClick, { capture: true });
addEventListener("hashchange", () => (lastTap = null));
addEventListener("input", () => (lastTap = null)); // typing ends a tap sequence
