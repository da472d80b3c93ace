// Calls to the daemon: the stream of updates, and commands. Relative paths carry the token.

const SILENCE = 5000; // milliseconds without an update, after which the stream counts as dead
const RETRY = 1000;

let following = new AbortController();

export function stopFollowing() {
  following.abort();
}

/** Stream this view instead of the last. `onTrouble` is told why there are no updates. */
export async function follow(view, onUpdate, onTrouble) {
  following.abort();
  const { signal } = (following = new AbortController());
  while (!signal.aborted) {
    const trouble = await read(view, signal, onUpdate).catch(() => "unreachable");
    if (signal.aborted) return;
    onTrouble(trouble);
    if (trouble === "locked") return;
    await new Promise((resolve) => setTimeout(resolve, RETRY));
  }
}

async function read(view, cancelled, onUpdate) {
  const silent = new AbortController();
  let watchdog = setTimeout(() => silent.abort(), 2 * SILENCE);
  const signal = AbortSignal.any([cancelled, silent.signal]);
  const response = await fetch(`live?${new URLSearchParams(view)}`, { signal });
  if (!response.ok) return { 403: "locked", 503: "busy" }[response.status] ?? "unreachable";
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read();
    if (done || cancelled.aborted) return "unreachable";
    clearTimeout(watchdog);
    watchdog = setTimeout(() => silent.abort(), SILENCE);
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    if (lines.length) onUpdate(Object.assign({}, ...lines.map((line) => JSON.parse(line))));
  }
}

/** Returns the result, or throws an Error with the daemon's message. */
export async function post(path, fields) {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(fields) };
  const reply = await fetch(path, request)
    .then((response) => response.json())
    .catch(() => ({ error: "the daemon did not answer, so this may not have happened" }));
  if (!reply.ok) throw new Error(reply.error);
  return reply.result;
}
