// Shows a log as a terminal would, with its colours and with progress lines that are redrawn. It creates only text nodes
// and spans, so nothing in a log can become markup.
//
// This is done in the browser because a style carries over from one piece of a live log to the next, and only the page
// that follows the log knows the current style. The server sends plain bytes, and keeps nothing between requests.

// Matches a control sequence, an operating system command such as a title or a link, any other escape sequence, or a
// control character other than a tab. For a control sequence, the groups are its parameters and its final character.
const controls = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])?|[\x00-\x08\x0a-\x1f\x7f]/g;
// Matches the start of an escape sequence at the end of a text.
const unfinishedEscape = /\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\x07\x1b\n]{0,2048}\x1b?|[ -/])?$/;
// How many of the last lines the cursor can go back to.
const screenHeight = 50;
// A line that grows longer than this is treated as complete, so that it is not painted over and over.
const maxLineLength = 16 << 10;
// The furthest column to which the cursor can jump, so that a short log cannot fill the page with spaces.
const maxJumpColumn = 256;
// The CSS properties that each SGR (Select Graphic Rendition) code sets or clears, apart from the codes for colours.
const sgrStyles = {
  1: { fontWeight: "bold" },
  2: { opacity: "0.7" },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  9: { textDecoration: "line-through" },
  22: { fontWeight: "", opacity: "" },
  23: { fontStyle: "" },
  24: { textDecoration: "" },
  29: { textDecoration: "" },
  39: { color: "" },
  49: { backgroundColor: "" },
};

// paletteColour returns a CSS colour from the palette of 256: 16 named colours, a 6x6x6 cube, and then 24 greys.
function paletteColour(n) {
  if (n < 16) return `var(--ansi-${n})`;
  const level = (step) => (step === 0 ? 0 : 55 + 40 * step);
  const parts = n >= 232 ? Array(3).fill(8 + 10 * (n - 232)) : [36, 6, 1].map((unit) => level(Math.floor((n - 16) / unit) % 6));
  return `rgb(${parts.join(" ")})`;
}

// applySGR returns the style that results from applying the parameters of an SGR sequence.
function applySGR(style, parameters) {
  const codes = parameters.replace("::", ":").split(/[;:]/).map(Number);
  while (codes.length > 0) {
    const code = codes.shift();
    const property = [3, 9].includes(Math.floor(code / 10)) ? "color" : "backgroundColor";
    if (code === 0) style = {};
    else if (sgrStyles[code]) style = { ...style, ...sgrStyles[code] };
    else if (code === 38 || code === 48) style = { ...style, [property]: codes.shift() === 5 ? paletteColour(codes.shift()) : `rgb(${codes.splice(0, 3).join(" ")})` };
    else if (code >= 30 && code <= 47) style = { ...style, [property]: paletteColour(code % 10) };
    else if (code >= 90 && code <= 107) style = { ...style, [property]: paletteColour(8 + (code % 10)) };
  }
  return style;
}

const blank = { character: " ", style: {} };

// paint returns an element for some cells. Each cell is a character with its style.
function paint(cells) {
  const block = document.createElement("span");
  for (let i = 0; i < cells.length; ) {
    const style = cells[i].style;
    let text = "";
    while (cells[i]?.style === style) text += cells[i++].character;
    if (Object.values(style).some(Boolean)) {
      const span = block.appendChild(document.createElement("span"));
      span.textContent = text;
      Object.assign(span.style, style);
    } else {
      block.append(text);
    }
  }
  block.textLength = cells.length;
  return block;
}

// Terminal takes a log piece by piece. Its screen is the last lines, which later output can still change.
export class Terminal {
  // The lines of the screen, each a list of cells.
  #lines = [[]];
  // The cells that have left the screen since the last call of write.
  #scrolled = [];
  #row = 0;
  #column = 0;
  #style = blank.style;
  // The start of an escape sequence whose rest is in the next piece.
  #pending = "";

  // write takes the next piece. It returns an element for the text that has become final, and one for the screen.
  write(text) {
    text = this.#pending + text;
    this.#pending = text.match(unfinishedEscape)?.[0] ?? "";
    text = text.slice(0, text.length - this.#pending.length);
    let from = 0;
    for (const control of text.matchAll(controls)) {
      this.#print(text.slice(from, control.index));
      from = control.index + control[0].length;
      if (control[0] === "\n") this.#lineFeed();
      else if (control[0] === "\r") this.#column = 0;
      else if (control[0] === "\b") this.#column = Math.max(0, this.#column - 1);
      else if (control[2]) this.#apply(control[2], control[1]);
    }
    this.#print(text.slice(from));
    const screen = this.#lines.flatMap((line, row) => (row < this.#lines.length - 1 ? withBreak(line) : line));
    return [paint(this.#scrolled.splice(0)), paint(screen)];
  }

  #print(text) {
    for (const character of text) {
      if (this.#column >= maxLineLength) this.#scrollAll();
      const line = this.#lines[this.#row];
      while (line.length < this.#column) line.push(blank);
      line[this.#column++] = { character, style: this.#style };
    }
  }

  #lineFeed() {
    this.#column = 0;
    this.#row++;
    if (this.#row === this.#lines.length) this.#lines.push([]);
    if (this.#lines.length > screenHeight) this.#scroll();
  }

  // scroll moves the first line off the screen.
  #scroll() {
    this.#scrolled.push(...withBreak(this.#lines.shift()));
    this.#row--;
  }

  // scrollAll moves everything up to the cursor off the screen, without ending the cursor's line.
  #scrollAll() {
    while (this.#row > 0) this.#scroll();
    this.#scrolled.push(...this.#lines[0].splice(0));
    this.#column = 0;
  }

  // apply carries out a control sequence. Those that clear the whole screen or jump to a row are ignored, since a log
  // has no fixed screen, and its reader wants the earlier output.
  #apply(command, parameters) {
    if (/[<-?]/.test(parameters)) return; // These are a terminal's private extensions.
    const number = parseInt(parameters, 10) || 0;
    const count = number || 1;
    const line = this.#lines[this.#row];
    const jumpTo = (column) => (this.#column = Math.max(0, Math.min(column, Math.max(line.length, maxJumpColumn))));
    if (command === "m") this.#style = applySGR(this.#style, parameters);
    if ("AF".includes(command)) this.#row = Math.max(0, this.#row - count);
    if ("BE".includes(command)) this.#row = Math.min(this.#lines.length - 1, this.#row + count);
    if ("EF".includes(command)) jumpTo(0);
    if (command === "C") jumpTo(this.#column + count);
    if (command === "D") jumpTo(this.#column - count);
    if (command === "G") jumpTo(count - 1);
    if ("JK".includes(command) && number === 0) line.splice(this.#column);
    if (command === "J" && number === 0) this.#lines.splice(this.#row + 1);
    if (command === "K" && number === 1) line.fill(blank, 0, this.#column + 1);
    if (command === "K" && number === 2) line.splice(0);
  }
}

const lineBreak = { character: "\n", style: blank.style };
const withBreak = (line) => [...line, lineBreak];
