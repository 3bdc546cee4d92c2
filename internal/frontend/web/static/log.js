// Follows a task's log. It keeps only the end, however long the log is.

import { paint } from "./ansi.js";

const tailBytes = 256 << 10;
const mostKept = 2 * tailBytes;
const longestLine = 16 << 10;

const log = document.getElementById("log");
const state = document.getElementById("log-state");
let offset = 0;
let decoder = new TextDecoder();
let style = {};
// The last line is painted anew until it is whole.
let unfinished = "";
let cut = false;

function show(text) {
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.lastChild?.remove();
  text = unfinished + text;
  let end = text.lastIndexOf("\n") + 1;
  if (text.length - end > longestLine) end = text.length;
  unfinished = text.slice(end);
  if (end > 0) {
    let block;
    [block, style] = paint(text.slice(0, end), style);
    block.weight = end;
    log.append(block);
  }
  let kept = [...log.children].reduce((sum, block) => sum + block.weight, 0);
  for (; kept > mostKept; cut = true) {
    kept -= log.firstChild.weight;
    log.firstChild.remove();
  }
  log.append(paint(unfinished, style)[0]);
  if (following) log.scrollTop = log.scrollHeight;
}

// read returns whether there may be more.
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
    [decoder, style, unfinished, cut] = [new TextDecoder(), {}, "", true];
  }
  offset = start + data.byteLength;
  if (data.byteLength > 0) show(decoder.decode(data, { stream: true }));
  const words = `${cut ? "Only its end is shown. " : ""}${ended ? (offset === 0 ? "It printed nothing." : "") : "Following…"}`;
  if (state.textContent !== words) state.textContent = words;
  return !ended;
}

while ((document.hidden && offset > 0) || (await read().catch(() => true))) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
