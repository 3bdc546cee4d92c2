// Turns the terminal escape sequences in a log into styled text. It creates only text nodes and spans, so nothing in a
// log can become markup.
//
// This is done in the browser because a style carries over from one piece of a live log to the next, and only the page
// that follows the log knows the current style. The server sends plain bytes, and keeps nothing between requests.

// Matches a control sequence, an operating system command such as a title or a link, or any other escape sequence.
// For a control sequence, the groups are its parameters and its final character.
const escapes = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])?/g;
const controls = /[\x00-\x08\x0b-\x1f\x7f]/g;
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

// paint takes some lines and the style at their start. It returns an element for them, and the style at their end.
export function paint(text, style) {
  const block = document.createElement("span");
  const appendText = (part) => {
    part = part.replace(controls, "");
    if (part === "" || !Object.values(style).some(Boolean)) return block.append(part);
    const span = block.appendChild(document.createElement("span"));
    span.textContent = part;
    Object.assign(span.style, style);
  };
  // A progress bar redraws its line after a carriage return, so only the last version is kept.
  const lastVersion = (line) => line.split("\r").findLast(Boolean) ?? "";
  text = text.split("\n").map(lastVersion).join("\n");
  let from = 0;
  for (const escape of text.matchAll(escapes)) {
    appendText(text.slice(from, escape.index));
    from = escape.index + escape[0].length;
    if (escape[2] === "m") style = applySGR(style, escape[1]);
  }
  appendText(text.slice(from));
  return [block, style];
}
