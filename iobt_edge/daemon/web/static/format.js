// Formats numbers, times and names for display.

const [MIN_DIGITS, MAX_DIGITS] = [5, 7]; // significant; a reading has no more than seven
const SPREAD_DIGITS = 2; // that are shown of the differences between values
const UNITS = [
  ["days", 86400],
  ["h", 3600],
  ["min", 60],
];

export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

/** With enough digits to tell it from others that lie within `spread` of it; or with all. */
export function number(value, spread = 0) {
  const size = Math.abs(value);
  const needed = spread ? Math.ceil(Math.log10(size / spread)) + SPREAD_DIGITS : MAX_DIGITS;
  const digits = Math.min(Math.max(needed, MIN_DIGITS), MAX_DIGITS);
  if (size >= 1e9 || (size && size < 1e-4)) return value.toExponential(digits - 1);
  if (size >= 10 ** digits) return Math.round(value).toLocaleString();
  return value.toLocaleString(undefined, { maximumSignificantDigits: digits });
}

/** A class or a number. */
export const answer = (value, spread) =>
  typeof value === "number" ? number(value, spread) : value;

export function span(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.max(Math.round(seconds / length), 0)}\u00a0${unit}`;
}

const dateOf = (time) => new Date(1000 * time);
const isSameDay = (a, b) => dateOf(a).toDateString() === dateOf(b).toDateString();
const HOUR = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const TIME = new Intl.DateTimeFormat(undefined, HOUR);
const DAY = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  month: "short",
  day: "numeric",
});

/** A Unix time, with its day unless that is today. */
export function timeOf(time, clock, withDay = !isSameDay(time, clock.now)) {
  const ofDay = TIME.format(dateOf(time));
  return withDay ? `${DAY.format(dateOf(time))}, ${ofDay}` : ofDay;
}

export function interval(start, end, clock, withDay) {
  return `${timeOf(start, clock, withDay)} to ${timeOf(end, clock, !isSameDay(start, end))}`;
}

/** A sensor's name as the sensor sends it. Outputs encode its dots. */
export const plain = (name) => name.replaceAll("%2E", ".").replaceAll("%25", "%");

export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
