// Formats numbers, times and names for display.

const SIGNIFICANT = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 4 });
const UNITS = [
  ["days", 86400],
  ["h", 3600],
  ["min", 60],
];

export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e9 || (size && size < 1e-4)) return value.toExponential(3);
  return size >= 1000 ? Math.round(value).toLocaleString() : SIGNIFICANT.format(value);
}

/** A class or a number. */
export const answer = (value) => (typeof value === "number" ? number(value) : value);

export function span(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.max(Math.round(seconds / length), 0)}\u00a0${unit}`;
}

/** A time on the daemon's monotonic clock, as a Date. */
export const dateOf = (time, clock) => new Date(1000 * (time + clock.offset));

export function timeOfDay(time, clock) {
  const day = clock.now - time > 20 * 3600 ? { month: "short", day: "numeric" } : {};
  const hour = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  return dateOf(time, clock).toLocaleString(undefined, { ...day, ...hour });
}

/** A sensor's name as the sensor sends it. Outputs encode its dots. */
export const plain = (name) => name.replaceAll("%2E", ".").replaceAll("%25", "%");

/** A sensor's reason describes the moment at which it entered its state, so it is dated. */
export const datedReason = ({ reason, since }, clock) => `${timeOfDay(since, clock)} · ${reason}`;

export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
