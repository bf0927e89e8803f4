// Lines and bands, and how they are painted on a canvas.

export const PREDICTED = "#e69f00", MEASURED = "#e8edf3", GUIDE = "#56b4e9", LIMIT = "#ff7a45";
const BAND = "rgba(230, 159, 0, 0.3)";
export const DOTTED = [3, 3], DASHED = [9, 6];

export function line(name, x, y, colour, { width = 1, dash = [] } = {}) {
  return { name, x, y, colour, width, dash };
}

export function band(name, x, lower, upper) {
  return { name, x: [...x, ...x.toReversed()], y: [...lower, ...upper.toReversed()], colour: BAND, filled: true };
}

export function level(name, range, value) {
  return line(name, range, [value, value], LIMIT, { width: 2, dash: DASHED });
}

// Through the lowest and the highest value of each column, so that a spike of either sign shows.
export function envelope(name, times, lows, highs, colour) {
  const x = [], y = [];
  times.forEach((time, place) => {
    if (Number.isNaN(highs[place])) return;
    const falling = highs[place] < y.at(-1);
    x.push(time, time);
    y.push(...(falling ? [highs[place], lows[place]] : [lows[place], highs[place]]));
  });
  return line(name, x, y, colour);
}

function pixelsAlong({ range: [from, to], type }, length) {
  return (value) => (length * ((type === "log" ? Math.log10(value) : value) - from)) / (to - from);
}

export function paintCurves(canvas, curves, { xaxis, yaxis }) {
  const context = canvas.getContext("2d");
  const [across, up] = [pixelsAlong(xaxis, canvas.width), pixelsAlong(yaxis, canvas.height)];
  context.clearRect(0, 0, canvas.width, canvas.height);
  for (const { x, y, colour, width, dash, filled } of curves) {
    context.beginPath();
    // A canvas passes over points that are NaN.
    y.forEach((value, place) => context.lineTo(across(x[place]), canvas.height - up(value)));
    if (filled) {
      Object.assign(context, { fillStyle: colour }).fill();
    } else {
      context.setLineDash(dash.map((length) => length * devicePixelRatio));
      Object.assign(context, { strokeStyle: colour, lineWidth: width * devicePixelRatio, lineJoin: "bevel" }).stroke();
    }
  }
}
