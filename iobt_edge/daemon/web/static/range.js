// The past range that is about to be labelled, as dragged on the chart or typed in its form.

import { extent } from "./history.js";
import { dateOf } from "./format.js";

const MIN_DRAG = 4; // pixels

const form = () => document.querySelector("form.past");

/** A Date as a datetime-local field holds it. */
const local = (date) =>
  new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 19);

/** The form shows whole seconds, but the range stays exact until it is typed over. */
export function chooseRange(state, range) {
  if (!form()) return;
  state.range = range;
  form().parentNode.open = true;
  form().elements.start.value = local(dateOf(range[0], state.clock));
  form().elements.end.value = local(dateOf(range[1], state.clock));
}

/** The range includes the whole of its last second. */
export function readRange(state) {
  const time = (field) => new Date(form().elements[field].value) / 1000 - state.clock.offset;
  const [start, end] = [time("start"), time("end")];
  state.range = start <= end ? [start, end + 0.999] : null;
}

/** The chart stands still during a drag, so that what is under the pointer stays there. */
export function drag(state, press, onChange) {
  const box = press.target.closest(".plot").getBoundingClientRect();
  const [start, end] = extent(state);
  const timeAt = ({ clientX }) =>
    start + (end - start) * Math.min(Math.max((clientX - box.left) / box.width, 0), 1);
  const over = new AbortController();
  const listen = (type, handle) => addEventListener(type, handle, { signal: over.signal });
  const finish = () => {
    over.abort();
    state.frozen = null;
  };
  state.frozen = { chart: state.chart, hints: state.hints };
  listen("pointerup", finish);
  listen("pointercancel", finish);
  listen("pointermove", (move) => {
    if (Math.abs(move.clientX - press.clientX) < MIN_DRAG) return;
    chooseRange(
      state,
      [timeAt(press), timeAt(move)].sort((a, b) => a - b),
    );
    onChange();
  });
}
