// The page's copy of the recent past. Each frame brings only the columns that it lacks.

export function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = letters.charCodeAt(place);
  return new Float32Array(bytes.buffer);
}

export function unpackAll(named) {
  return Object.fromEntries(Object.entries(named).map(([name, text]) => [name, unpack(text)]));
}

// Of any arrays, leaving out NaN.
export function extent(...arrays) {
  let low = Infinity, high = -Infinity;
  for (const values of arrays) {
    for (const value of values ?? []) {
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  return [low, high];
}

// The stretch of the shot that is on the page. It fills from the left, and then scrolls.
export function windowOf(frame, rate) {
  const { columns } = frame;
  const first = Math.max(0, frame.count - columns);
  const timeOf = (column) => frame.start + (column * frame.stride) / rate;
  const length = frame.count - first;
  return {
    first,
    length,
    times: Float64Array.from({ length }, (_, place) => Math.min(timeOf(first + place + 0.5), frame.time)),
    range: [timeOf(first), timeOf(first + columns)],
  };
}

export class History {
  constructor(columns, profileWidth = 1) {
    this.columns = columns;
    this.profileWidth = profileWidth;
  }

  add(frame, span, strips) {
    if (frame.run !== this.run) Object.assign(this, { run: frame.run, first: span.first, tables: {} });
    this.series = {};
    for (const [name, fresh] of Object.entries(unpackAll(strips))) {
      const width = name.endsWith("Map") ? this.profileWidth : 1;
      const table = (this.tables[name] ??= new Float32Array(this.columns * width).fill(NaN));
      table.copyWithin(0, (span.first - this.first) * width);
      table.set(fresh, span.length * width - fresh.length);
      this.series[name] = table.slice(0, span.length * width);
    }
    this.first = span.first;
  }
}
