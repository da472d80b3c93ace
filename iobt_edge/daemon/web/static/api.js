// Calls to the daemon: the stream of updates, and commands. Relative paths carry the token.

const SILENCE = 5000; // milliseconds without an update, after which the stream counts as dead
const RETRY = 1000;
const UNREACHABLE = { cause: "unreachable" };

let following = new AbortController();

export function stopFollowing() {
  following.abort();
}

/** Stream this view instead of the last. `onTrouble` is told why there are no updates. */
export async function follow(view, onUpdate, onTrouble) {
  following.abort();
  const { signal } = (following = new AbortController());
  while (!signal.aborted) {
    const trouble = await read(view, signal, onUpdate).catch(() => UNREACHABLE);
    if (signal.aborted) return;
    onTrouble(trouble);
    if (trouble.cause === "locked") return;
    await new Promise((resolve) => setTimeout(resolve, RETRY));
  }
}

async function read(view, cancelled, onUpdate) {
  const silent = new AbortController();
  let watchdog = setTimeout(() => silent.abort(), 2 * SILENCE);
  const signal = AbortSignal.any([cancelled, silent.signal]);
  const response = await fetch(`live?${queryOf(view)}`, { signal });
  if (!response.ok) return refusalOf(response);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read();
    if (done || cancelled.aborted) return UNREACHABLE;
    clearTimeout(watchdog);
    watchdog = setTimeout(() => silent.abort(), SILENCE);
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    try {
      if (lines.length) onUpdate(Object.assign({}, ...lines.map((line) => JSON.parse(line))));
    } catch (error) {
      reportError(error); // a fault of the page, which must not pass for one of the daemon
    }
  }
}

function queryOf(view) {
  const pairs = Object.entries(view).flatMap(([key, values]) =>
    [values ?? []].flat().map((value) => [key, value]),
  );
  return new URLSearchParams(pairs);
}

/** The `cause` and `error` of a refusal. That of a wrong token, or of a proxy, is not JSON. */
async function refusalOf(response) {
  const given = await response.json().catch(() => null);
  if (given?.cause) return given;
  if (response.status === 403) {
    return {
      cause: "locked",
      error: "this link no longer works. For a new one: iobt-edge ctl page",
    };
  }
  return { cause: "unexpected", error: `the answer was HTTP ${response.status}, not the daemon's` };
}

/** An error after which nobody knows whether the command ran. */
export class NoAnswer extends Error {}

/** Returns the result, or throws an Error with the daemon's message. */
export async function post(path, fields) {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(fields) };
  const response = await fetch(path, request).catch(() => {
    throw new NoAnswer("the daemon did not answer");
  });
  if (response.ok) return (await response.json()).result;
  const { cause, error } = await refusalOf(response);
  throw cause === "unexpected" ? new NoAnswer(error) : new Error(error);
}
