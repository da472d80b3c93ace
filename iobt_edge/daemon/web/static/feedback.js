// Runs one command at a time, and shows what came of it: a message, an undo, or a question.

import { NoAnswer } from "./api.js";
import { commands } from "./commands.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";

// In milliseconds.
const DOUBLE_TAP = 800; // after a press, for which no command is taken
const SHOWN = { done: 5000, undoable: 60000, failed: 20000 };

let running = false;
let guard = null; // a timer, for as long as a press could be the second half of a double tap
let hiding;

/** While it is, no command is taken, whichever button a press lands on. */
export const isBusy = () => running || guard !== null;

/** Any press may put another button under the finger, as when it closes a dialog or scrolls. */
export function guardAgainstDoubleTap(change) {
  clearTimeout(guard);
  guard = setTimeout(() => {
    guard = null;
    change({});
  }, DOUBLE_TAP);
}

export async function run(state, button, change) {
  if (isBusy()) return;
  running = true;
  guardAgainstDoubleTap(change);
  const slow = setTimeout(() => change({ toast: { text: "Working…" } }), DOUBLE_TAP);
  const pending = outcomeOf(state, button);
  clearTimeout(hiding);
  change({ toast: null, question: null });
  const outcome = await pending;
  clearTimeout(slow);
  running = false;
  change(outcome?.question ? { question: outcome, toast: null } : { toast: outcome });
  const kind = outcome?.failed ? "failed" : outcome?.undo ? "undoable" : "done";
  hiding = setTimeout(() => change({ toast: null }), SHOWN[kind]);
}

async function outcomeOf(state, button) {
  try {
    return await commands[button.dataset.command](state, button);
  } catch (error) {
    const verdict = error instanceof NoAnswer ? "This may not have happened." : "Not done.";
    return { failed: true, text: `${verdict} ${sentence(error.message)}` };
  }
}

export function toast({ toast }) {
  return (
    toast &&
    h(
      "div",
      { class: toast.failed && "failed" },
      h("p", toast.text),
      toast.undo && h("button", { "data-command": "undo" }, "Undo"),
      h("button.quiet", { "data-action": "dismiss", "aria-label": "Dismiss" }, "✕"),
    )
  );
}

export function question({ question }) {
  return (
    question && [
      h("h2", question.question),
      h("p", question.detail),
      h(
        "div.inline",
        h("button", { "data-action": "cancel", autofocus: true }, "Cancel"),
        h("button.danger", { "data-command": "confirm" }, question.verb),
      ),
    ]
  );
}
