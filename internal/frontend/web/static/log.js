// Shows a task's log, and follows it while the task runs. It keeps only the end, so a log of any length fits in memory.

import { paint } from "./ansi.js";

// The most that one request fetches. If the log has grown by more, the part in between is skipped.
const tailBytes = 256 << 10;
const maxKeptLength = 2 * tailBytes;
// A line that grows longer than this is treated as complete, so that it is not painted over and over.
const maxLineLength = 16 << 10;

const log = document.getElementById("log");
const state = document.getElementById("log-state");
// The position in the log, in bytes, at which the next request starts.
let offset = 0;
let decoder = new TextDecoder();
// The style at the end of the last complete line.
let style = {};
// The last line, if it has no line break yet. It is the log element's last child, and is painted again as it grows.
let unfinished = "";
// Whether the start of the log is missing from the page.
let truncated = false;

// show appends text to the log, and drops the oldest blocks once there is too much.
function show(text) {
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.lastChild?.remove();
  text = unfinished + text;
  let end = text.lastIndexOf("\n") + 1;
  if (text.length - end > maxLineLength) end = text.length;
  unfinished = text.slice(end);
  if (end > 0) {
    let block;
    [block, style] = paint(text.slice(0, end), style);
    block.textLength = end;
    log.append(block);
  }
  let kept = [...log.children].reduce((sum, block) => sum + block.textLength, 0);
  while (kept > maxKeptLength) {
    truncated = true;
    kept -= log.firstChild.textLength;
    log.firstChild.remove();
  }
  log.append(paint(unfinished, style)[0]);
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
    style = {};
    unfinished = "";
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
