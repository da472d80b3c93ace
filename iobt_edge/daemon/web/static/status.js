// Whether what the page shows is true now. Every panel that speaks of the present asks here.

import { icon } from "./widgets.js";

const [LATE_FRAMES, LATE_SECONDS] = [3, 5]; // after both of which a prediction is overdue

export const currentTask = ({ tasks, teaching }) =>
  tasks.find(({ task }) => task === teaching.task);

/** Why no readings reach the daemon, as a short title; or null if some do. */
export function whyNoReadings({ site, summary }) {
  if (site.outage) return "No broker connection";
  return summary.reporting ? null : "No readings";
}

/** Why the latest prediction says nothing of the present; or null if it does. */
export function whyOutdated(state) {
  if (state.trouble) return "Not live";
  const { clock, site } = state;
  const overdue = clock.now - currentTask(state).time > LATE_FRAMES * site.period + LATE_SECONDS;
  return whyNoReadings(state) ?? (overdue ? "No new frames" : null);
}

export function connection(state) {
  const problem = whyOutdated(state);
  return [icon(problem ? "absent" : "trusted"), problem ?? "Live"];
}
