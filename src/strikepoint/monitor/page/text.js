// Elements and numbers as text. Names come from users' files, so nothing here is ever parsed as markup.

const FOUR_DIGITS = { maximumSignificantDigits: 4 };

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Plotly reads tags in its labels.
export function plotlyText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export function withUnit(name, unit) {
  return unit ? `${name} (${unit})` : name;
}

export function number(value, unit = "") {
  if (!Number.isFinite(value)) return "n/a";
  const size = Math.abs(value);
  let digits = size < 100 ? value.toPrecision(3) : Math.round(value).toLocaleString("en", FOUR_DIGITS);
  if (size < 1e-3 || size >= 1e7) digits = size ? value.toExponential(2) : "0";
  return `${digits} ${unit}`.trim();
}

export function duration(seconds) {
  if (seconds === null) return "n/a";
  if (seconds >= 1) return number(seconds, "s");
  return seconds >= 1e-3 ? number(1e3 * seconds, "ms") : number(1e6 * seconds, "µs");
}
