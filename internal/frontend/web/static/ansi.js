// Turns what a terminal would be sent into styled text. It makes only text nodes
// and spans, so nothing in a log can become markup.

// A control sequence, an operating system command such as a title or a link, or another escape.
const escapes = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])?/g;
const controls = /[\x00-\x08\x0b-\x1f\x7f]/g;
const switches = {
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

function indexed(n) {
  if (n < 16) return `var(--ansi-${n})`;
  const level = (step) => (step === 0 ? 0 : 55 + 40 * step);
  const parts = n >= 232 ? Array(3).fill(8 + 10 * (n - 232)) : [36, 6, 1].map((unit) => level(Math.floor((n - 16) / unit) % 6));
  return `rgb(${parts.join(" ")})`;
}

function restyle(style, parameters) {
  const codes = parameters.replace("::", ":").split(/[;:]/).map(Number);
  while (codes.length > 0) {
    const code = codes.shift();
    const property = [3, 9].includes(Math.floor(code / 10)) ? "color" : "backgroundColor";
    if (code === 0) style = {};
    else if (switches[code]) style = { ...style, ...switches[code] };
    else if (code === 38 || code === 48) style = { ...style, [property]: codes.shift() === 5 ? indexed(codes.shift()) : `rgb(${codes.splice(0, 3).join(" ")})` };
    else if (code >= 30 && code <= 47) style = { ...style, [property]: indexed(code % 10) };
    else if (code >= 90 && code <= 107) style = { ...style, [property]: indexed(8 + (code % 10)) };
  }
  return style;
}

// paint returns whole lines as an element, and the style that holds after them.
export function paint(text, style) {
  const block = document.createElement("span");
  const put = (part) => {
    part = part.replace(controls, "");
    if (part === "" || !Object.values(style).some(Boolean)) return block.append(part);
    const span = block.appendChild(document.createElement("span"));
    span.textContent = part;
    Object.assign(span.style, style);
  };
  // A progress bar goes back to the start of its line, and only its last state counts.
  const lastState = (line) => line.split("\r").findLast(Boolean) ?? "";
  text = text.split("\n").map(lastState).join("\n");
  let from = 0;
  for (const escape of text.matchAll(escapes)) {
    put(text.slice(from, escape.index));
    from = escape.index + escape[0].length;
    if (escape[2] === "m") style = restyle(style, escape[1]);
  }
  put(text.slice(from));
  return [block, style];
}
