// Shows a task's log, and follows it while the task runs. It keeps only the end, so a log of any length fits in memory.

import { Terminal } from "./ansi.js";

// The most that one request fetches. If the log has grown by more, the part in between is skipped.
const tailBytes = 256 << 10;
const maxKeptLength = 2 * tailBytes;

const log = document.getElementById("log");
const state = document.getElementById("log-state");
// The position in the log, in bytes, at which the next request starts.
let offset = 0;
let decoder = new TextDecoder();
// The terminal's screen is the log element's last child, and is painted again for each piece.
let terminal = new Terminal();
// Whether the start of the log is missing from the page.
let truncated = false;

// show appends text to the log, and drops the oldest blocks once there is too much.
function show(text) {
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.lastChild?.remove();
  const [final, screen] = terminal.write(text);
  if (final.textLength > 0) log.append(final);
  let kept = [...log.children].reduce((sum, block) => sum + block.textLength, 0);
  while (kept > maxKeptLength) {
    truncated = true;
    kept -= log.firstChild.textLength;
    log.firstChild.remove();
  }
  log.append(screen);
  if (following) log.scrollTop = log.scrollHeight;
}

// read fetches and shows what is new in the log. It returns whether it should be called again.
async function read() {
  const response = await fetch(`${log.dataset.source}?offset=${offset}&tail=${tailBytes}`);
  if (!response.ok) {
    state.textContent = await response.text();
    return response.status >= 429;
  }
  const data = await response.arrayBuffer();
  const start = Number(response.headers.get("Log-Offset"));
  const ended = response.headers.get("Log-Ended") === "true";
  if (start > offset) {
    log.replaceChildren();
    decoder = new TextDecoder();
    terminal = new Terminal();
    truncated = true;
  }
  offset = start + data.byteLength;
  if (data.byteLength > 0) show(decoder.decode(data, { stream: true }));
  const message = `${truncated ? "Only its end is shown. " : ""}${ended ? (offset === 0 ? "It printed nothing." : "") : "Following…"}`;
  if (state.textContent !== message) state.textContent = message;
  return !ended;
}

// A hidden tab stops fetching once it has something to show. A request that fails on the network is tried again.
while ((document.hidden && offset > 0) || (await read().catch(() => true))) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
