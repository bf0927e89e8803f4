// A titled Plotly plot with one large figure, and the lines that go in it.

import { extent } from "./history.js";
import { element, plotlyText, setText } from "./text.js";

export const PREDICTED = "#e69f00", MEASURED = "#e8edf3", GUIDE = "#56b4e9", LIMIT = "#ff7a45";
const BAND = "rgba(230, 159, 0, 0.3)";
export const MARGIN = { l: 62, r: 16, t: 8, b: 38 };

export function axis(title, range, more = {}) {
  const look = { gridcolor: "#242c39", zeroline: false, exponentformat: "power", ticklabelstandoff: 3 };
  return { title: { text: plotlyText(title), standoff: 6 }, range, ...look, ...more };
}

export function line(name, x, y, color, style = {}) {
  return { name, x, y, mode: "lines", line: { color, width: 1.6, simplify: false, ...style } };
}

export function band(name, x, lower, upper) {
  const edge = { x, mode: "lines", connectgaps: true, line: { width: 0, simplify: false } };
  return [{ ...edge, y: lower }, { ...edge, name, y: upper, fill: "tonexty", fillcolor: BAND }];
}

export function level(name, range, value, color = LIMIT) {
  return line(name, range, [value, value], color, { dash: "dash" });
}

// Through the lowest and the highest value of each column, so that a spike of either sign shows.
export function envelope(name, times, lows, highs, color) {
  const x = [], y = [];
  times.forEach((time, place) => {
    if (Number.isNaN(highs[place])) return;
    const falling = highs[place] < y.at(-1);
    x.push(time, time);
    y.push(...(falling ? [highs[place], lows[place]] : [lows[place], highs[place]]));
  });
  return line(name, x, y, color, { width: 1.1 });
}

export class Card {
  constructor(kind, title, source) {
    this.node = element("section", `card ${kind}`);
    this.figure = element("span", "figure");
    this.remark = element("span", "remark");
    this.area = element("div", "canvas");
    this.plot = this.area.appendChild(element("div", "plot"));
    this.key = element("div", "key");
    const [first, second] = [element("div", "heading"), element("div", "heading")];
    first.append(element("h2", "", title), this.figure);
    second.append(Object.assign(element("span", "", source), { title: source }), this.remark);
    this.node.append(first, second, this.area, this.key);
  }

  say(figure, remark = "", { warning = false, alarm = false } = {}) {
    setText(this.figure, figure);
    setText(this.remark, remark);
    this.remark.classList.toggle("warning", warning);
    this.node.classList.toggle("alarm", alarm);
  }

  // A range that grows at once and shrinks slowly, since an axis that jumps cannot be read from across a room.
  steadyRange(...arrays) {
    let [low, high] = extent(...arrays);
    if (low > high) return [0, 1];
    const room = 0.06 * (high - low || Math.abs(high) || 1);
    [low, high] = [low - room, high + room];
    const [lowBefore, highBefore] = this.range ?? [low, high];
    const eased = (before, now) => before + 0.08 * (now - before);
    this.range = [Math.min(low, eased(lowBefore, low)), Math.max(high, eased(highBefore, high))];
    return [...this.range];
  }

  draw(traces, axes, margin = MARGIN) {
    const layout = {
      width: this.area.clientWidth,
      height: this.area.clientHeight,
      margin: { ...margin, autoexpand: false },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { color: "#9aa7b8", size: 11, family: "system-ui, sans-serif" },
      showlegend: false,
      ...axes,
    };
    const drawn = traces.filter(Boolean);
    this.showKey(drawn.filter((trace) => trace.name));
    Plotly.react(this.plot, drawn, layout, { staticPlot: true });
  }

  showKey(traces) {
    if (this.key.textContent === traces.map((trace) => trace.name).join("")) return;
    this.key.replaceChildren(...traces.map(({ name, line: { color, dash }, fillcolor }) => {
      const [entry, sample] = [element("span", "", name), element("i")];
      sample.style.borderTop = fillcolor ? `9px solid ${fillcolor}` : `2px ${dash ? "dashed" : "solid"} ${color}`;
      entry.prepend(sample);
      return entry;
    }));
  }
}
