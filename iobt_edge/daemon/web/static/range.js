// The past range that is about to be labelled, as dragged on the chart or typed in its form.

import { extent } from "./plots.js";

const MIN_DRAG = 4; // pixels

const form = () => document.querySelector("form.past");

/** A Unix time as a datetime-local field holds it. */
function local(time) {
  const date = new Date(1000 * time);
  return new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}

/** The form shows whole seconds, but each end of the range stays exact until it is typed over. */
export function chooseRange(state, range) {
  if (!form()) return;
  state.range = range;
  [form().elements.start.value, form().elements.end.value] = range.map(local);
}

/** The range once a field has been typed in, or null. It includes the whole of its last second. */
export function readTime({ range }, typed) {
  const time = (name, index) => {
    const field = form().elements[name];
    return range && field !== typed ? range[index] : new Date(field.value) / 1000 + 0.999 * index;
  };
  const [start, end] = ["start", "end"].map(time);
  return start <= end ? [start, end] : null;
}

/** The chart stands still during a drag, so that what is under the pointer stays there. */
export function drag(state, press, onChange) {
  const box = press.target.closest(".plot").getBoundingClientRect();
  const [start, end] = extent(state.chart);
  const timeAt = ({ clientX }) => {
    const share = Math.min(Math.max((clientX - box.left) / box.width, 0), 1);
    return Math.min(start + (end - start) * share, state.clock.now);
  };
  const over = new AbortController();
  const listen = (type, handle) => addEventListener(type, handle, { signal: over.signal });
  const finish = () => {
    over.abort();
    state.frozen = null;
  };
  state.frozen = { chart: state.chart, labelled: state.labelled };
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
