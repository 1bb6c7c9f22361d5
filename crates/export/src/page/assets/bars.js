// The timeline's data. A piece is one kernel, copy, gap, call, step or phase. A bar is one piece, or
// several neighbours, and then has the label, origin, shape, `at` and `took` of its longest.

// The reverse of `Track::encode`.
function decodeBars(text) {
  const bytes = atob(text);
  let next = 0;
  const varint = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = bytes.charCodeAt(next++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  const bars = [];
  for (let start = 0; next < bytes.length; ) {
    start += varint();
    const [width, count, label, origin, shape] = [varint(), varint(), varint(), varint(), varint()];
    const [total, offset, took] = count > 1 ? [varint(), varint(), varint()] : [width, 0, width];
    bars.push({ start, end: start + width, count, label, origin, shape, total, at: start + offset, took });
  }
  return bars;
}

const decodePiece = ([at, took, label, origin, shape, count]) =>
  ({ start: at, end: at + took, count, label, origin, shape, total: took, at, took });

// Libraries bring many streams that only fill and copy, and threads that make a few calls. Those of
// each kind share a row.
function foldMinorRows(rows) {
  const isBeside = (row, other) => ["kind", "process", "gpu"].every((key) => row[key] === other[key]);
  const isMinor = (row) => !row.unfinished.length && (row.kind === "calls"
    ? rows.some((other) => isBeside(row, other) && other.bars.length > 2 * row.bars.length)
    : row.kind === "kernels" && row.bars.every((bar) => report.top[bar.label]?.runtime));
  const minor = rows.filter(isMinor);
  return rows.flatMap((row) => {
    const group = minor.includes(row) ? minor.filter((other) => isBeside(row, other)) : [];
    if (group.length < 2) return [row];
    const [bars, slowest] = ["bars", "slowest"].map((key) => group.flatMap((it) => it[key]).sort((a, b) => a.start - b.start));
    return row === group.at(-1) ? [{ ...row, bars, slowest, title: row.kind === "calls" ? "other threads" : "fills and copies" }] : [];
  });
}

// A bar's `reach` is the latest end so far in its row, which never falls.
function decodeRows(encoded) {
  const rows = foldMinorRows(encoded.map(({ bars = "", slowest = [], unfinished = [], ...row }) => ({
    ...row, bars: decodeBars(bars), slowest: slowest.map(decodePiece), unfinished: unfinished.map((it) => ({ ...decodePiece(it), isOpen: true })),
  })));
  for (const { bars } of rows) {
    bars.forEach((bar, at) => {
      const { reach = 0, count } = bars[at - 1] ?? {};
      [bar.overlaps, bar.reach] = [bar.start < reach && bar.count === 1 && count === 1, Math.max(reach, bar.end)];
    });
  }
  return rows;
}

// The bars that touch the time from `from` to `to`.
function* barsWithin(bars, from, to) {
  let [low, high] = [0, bars.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (bars[middle].reach < from) low = middle + 1;
    else high = middle;
  }
  for (; low < bars.length && bars[low].start <= to; low++) {
    if (bars[low].end >= from) yield bars[low];
  }
}

const ORIGINS = data.lists.origins.map(([queue, stream, graph, node, call, site]) =>
  ({ queue, stream, graph, node, call, site: data.lists.sites[site - 1] }));
const NO_ORIGIN = {};
const originOf = (bar) => ORIGINS[bar.origin - 1] ?? NO_ORIGIN;
const shapeOf = (bar) => data.lists.shapes[bar.shape - 1];

const kernelName = (label) => report.top[label]?.short_name ?? "another kernel";
const ACTIVITY_COLOURS = { synchronizing: "#d9b3c4", copying: "#8fd0d6", allocating: "#d8c57a", "loading-code": "#bba9e8" };

// How the bars of each kind of row are called and coloured, given their label.
const LOOKS = {
  kernels: { noun: "kernel", height: 24, name: kernelName, colour: kernelColour },
  waiting: { noun: "kernel", height: 20, name: kernelName, colour: () => NEUTRAL },
  copies: { noun: "transfer", height: 18, name: () => "copy", colour: () => CAUSE_COLOURS.copy },
  steps: { noun: "step", height: 16, name: (step) => `step ${step}`, colour: (step) => (step % 2 ? "#8fa3c4" : "#b9c7de") },
  phases: {
    noun: "phase", height: 16,
    name: (phase) => data.phases[phase]?.[0] ?? "phase",
    colour: (phase) => (report.phases[phase]?.kind === "steady" ? "#9fd1ae" : "#c5cbd6"),
  },
  idle: {
    noun: "gap", height: 14,
    name: (cause) => data.causes[cause].words,
    colour: (cause) => CAUSE_COLOURS[data.causes[cause].id],
  },
  calls: {
    noun: "call", height: 18,
    name: (call) => report.host_calls[call]?.name ?? "another call",
    colour: (call) => ACTIVITY_COLOURS[report.host_calls[call]?.activity] ?? "#b9c7de",
  },
};

// What an unfinished bar says of itself.
function unfinishedText(row, bar) {
  const first = row.look.name(bar.label);
  if (row.kind !== "waiting") return `${first}, unfinished`;
  return bar.count > 1 ? `${first} and ${integer(bar.count - 1)} more, not started` : `${first}, not started`;
}

// A bar's stream, graph node and line, as far as they are known.
function originLines(bar) {
  const { stream, graph, node, site } = originOf(bar);
  const known = Object.entries({ stream, graph, node }).filter(([, number]) => number != null);
  return [known.map((pair) => pair.join(" ")).join(", "), site && name(placeOf(site))].filter(Boolean);
}

function tooltipLines(row, bar, grain) {
  const [title, at] = [name(row.look.name(bar.label)), `at ${instant(bar.at, grain)}`];
  if (bar.isOpen) return [name(unfinishedText(row, bar)), `for ${duration(bar.took)}, ${at}`, ...originLines(bar)];
  const among = bar.count > 1 ? [`the longest of ${counted(bar.count, row.look.noun)} here`] : [];
  return [title, `${duration(bar.took)}, ${at}`, ...originLines(bar), ...among];
}
