// The zoomable timeline. Times count nanoseconds from the run's start, as `--from` does.

const GUTTER = 116;
const ROW_HEIGHTS = { heading: 22, kernels: 24, copies: 18, idle: 14, steps: 16 };
const AXIS_HEIGHT = 20;
const NARROWEST_VIEW_NS = 50;

// The reverse of `Track::encode`. `reach` is the latest end so far, which never falls.
function decodeBars(text) {
  const bytes = atob(text);
  let at = 0;
  const varint = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = bytes.charCodeAt(at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  const bars = [];
  for (let start = 0, reach = 0; at < bytes.length; ) {
    start += varint();
    const [width, label, packed] = [varint(), varint(), varint()];
    const count = Math.floor(packed / 2);
    const [total, origin] = [count > 1 ? varint() : width, packed % 2 ? varint() : 0];
    const overlaps = start < reach && count === 1 && bars.at(-1).count === 1;
    reach = Math.max(reach, start + width);
    bars.push({ start, end: start + width, label, origin, count, total, reach, overlaps });
  }
  return bars;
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

// A kernel's stream, graph node and line, as far as they are known.
function originLines({ origin }) {
  const [stream, graph, node, place] = data.origins[origin - 1] ?? [];
  const known = Object.entries({ stream, graph, node }).filter(([, number]) => number != null);
  return [known.map((pair) => pair.join(" ")).join(", "), place && name(place)].filter(Boolean);
}

// How the bars of each kind of row are called and coloured, given their label.
const LOOKS = {
  kernels: { noun: "kernel", name: (row) => report.top[row]?.short_name ?? "another kernel", colour: kernelColour },
  copies: { noun: "transfer", name: () => "copy", colour: () => CAUSE_COLOURS.copy },
  steps: { noun: "step", name: (step) => `step ${step}`, colour: (step) => (step % 2 ? "#8fa3c4" : "#b9c7de") },
  idle: {
    noun: "gap",
    name: (cause) => data.causes[cause].words,
    colour: (cause) => CAUSE_COLOURS[data.causes[cause].id],
  },
};

class Timeline {
  constructor(rows) {
    this.height = 0;
    this.rows = rows.map((row) => {
      const [top, height] = [this.height, ROW_HEIGHTS[row.kind]];
      this.height += height;
      return { ...row, top, height, bars: decodeBars(row.bars ?? ""), look: LOOKS[row.kind] };
    });
    const times = this.rows.flatMap((row) => [row.bars[0]?.start, row.bars.at(-1)?.reach, row.unfinished?.since]);
    const known = times.filter((time) => time !== undefined);
    const roomForUnfinished = rows.some((row) => row.unfinished) ? 1.3 : 1;
    this.start = Math.min(...known);
    this.span = Math.max(Math.max(...known) - this.start, NARROWEST_VIEW_NS) * roomForUnfinished;
    this.canvas = byId("bars");
    this.highlighted = null;
    this.listen();
    this.showAll();
  }

  get width() {
    return Math.max(this.canvas.clientWidth - GUTTER, 1);
  }

  get nsPerPixel() {
    return (this.to - this.from) / this.width;
  }

  timeAt(offsetX) {
    return this.from + (offsetX - GUTTER) * this.nsPerPixel;
  }

  view(from, to) {
    const length = Math.min(Math.max(to - from, NARROWEST_VIEW_NS), this.span);
    this.from = Math.min(Math.max(from, this.start), this.start + this.span - length);
    this.to = this.from + length;
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  showAll() {
    this.view(this.start, this.start + this.span);
  }

  // Brings a stretch of time into sight, with a margin.
  reveal(start, length) {
    this.view(start - length / 10, start + length * 1.1);
    byId("timeline").scrollIntoView({ block: "nearest" });
  }

  highlight(kernel) {
    this.highlighted = kernel;
    this.pan(0);
  }

  zoom(factor, centre = (this.from + this.to) / 2) {
    factor = Math.max(factor, NARROWEST_VIEW_NS / (this.to - this.from));
    this.view(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
  }

  pan(pixels) {
    this.view(this.from + pixels * this.nsPerPixel, this.to + pixels * this.nsPerPixel);
  }

  listen() {
    const canvas = this.canvas;
    const keys = {
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2), 0: () => this.showAll(),
      ArrowLeft: () => this.pan(-100), ArrowRight: () => this.pan(100),
    };
    byId("zoom-in").onclick = keys["+"];
    byId("zoom-out").onclick = keys["-"];
    byId("zoom-all").onclick = keys[0];
    canvas.onkeydown = (event) => event.ctrlKey || event.metaKey || keys[event.key]?.();
    canvas.ondblclick = (event) => this.zoom(0.25, this.timeAt(event.offsetX));
    canvas.onwheel = (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 200), this.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else return;
      event.preventDefault();
    };
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      const dragging = canvas.hasPointerCapture(event.pointerId);
      if (dragging) this.pan(this.pointerX - event.clientX);
      this.pointerX = event.clientX;
      tooltip(event, dragging ? null : this.describe(event.offsetX, event.offsetY));
    };
    canvas.onpointerenter = (event) => (this.pointerX = event.clientX);
    canvas.onpointerleave = (event) => tooltip(event, null);
    new ResizeObserver(() => this.pan(0)).observe(byId("rows"));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.pan(0);
  }

  describe(x, y) {
    const row = this.rows.find((row) => y >= row.top && y < row.top + row.height);
    if (!row?.look || x < GUTTER) return null;
    const time = this.timeAt(x);
    const near = (slack) => [...barsWithin(row.bars, time - slack, time + slack)].at(-1);
    const bar = near(0) ?? near(2 * this.nsPerPixel);
    if (!bar) {
      const open = row.unfinished;
      return open && time >= open.since ? [name(row.look.name(open.label)), "never finished", ...originLines(open)] : null;
    }
    const [title, at] = [name(row.look.name(bar.label)), `at ${instant(bar.start, this.nsPerPixel)}`];
    if (bar.count === 1) return [title, `${duration(bar.total)}, ${at}`, ...originLines(bar)];
    const summary = `${counted(bar.count, row.look.noun)}: ${duration(bar.total)} of ${duration(bar.end - bar.start)}`;
    return [`${summary}, ${at}`, element("span", "", "the longest: ", title), ...originLines(bar)];
  }

  draw() {
    this.frame = null;
    const [scale, right] = [1 / this.nsPerPixel, GUTTER + this.width];
    this.x = (time) => Math.min(Math.max(GUTTER + (time - this.from) * scale, GUTTER), right);
    const context = surface(this.canvas, this.height);
    this.drawAxis(context);
    this.merged = false;
    for (const row of this.rows) {
      const isHeading = row.kind === "heading";
      context.fillStyle = themeColour(isHeading ? "stripe" : "card");
      context.fillRect(0, row.top, isHeading ? right : GUTTER, row.height);
      context.font = `${isHeading ? "600 " : ""}11px system-ui, sans-serif`;
      context.fillStyle = themeColour(isHeading ? "text" : "quiet");
      const room = isHeading ? right : GUTTER - 20;
      context.fillText(printable(row.title), isHeading ? 6 : 16, row.top + row.height / 2, room);
      if (row.look) this.drawBars(context, row);
      if (row.unfinished) this.drawUnfinished(context, row);
    }
    this.describeWindow();
  }

  drawAxis(grid) {
    const axis = surface(byId("axis"), AXIS_HEIGHT);
    const step = roundStep(110 * this.nsPerPixel);
    [axis.fillStyle, grid.fillStyle] = [themeColour("quiet"), themeColour("line")];
    for (let time = Math.ceil(this.from / step) * step; time < this.to; time += step) {
      const [x, label] = [Math.round(this.x(time)), time ? instant(time, step) : "0"];
      grid.fillRect(x, 0, 1, this.height);
      axis.fillRect(x, AXIS_HEIGHT - 5, 1, 5);
      if (x + axis.measureText(label).width + 3 < GUTTER + this.width) axis.fillText(label, x + 3, 9);
    }
  }

  // Bars narrower than a pixel are summed for each column, so a frame costs little at any zoom.
  drawBars(context, row) {
    const [top, height, nsPerPixel] = [row.top + 2, row.height - 4, this.nsPerPixel];
    const chosen = row.kind === "kernels" ? this.highlighted : null;
    const paint = (bar, left, width, filled, lower) => {
      const dimmed = chosen !== null && bar.label !== chosen;
      context.globalAlpha = dimmed ? 0.12 : chosen !== null ? 1 : 0.4 + 0.6 * Math.min(filled, 1);
      context.fillStyle = row.look.colour(bar.label);
      context.fillRect(left, top + lower, width, height - lower);
    };
    let column = null;
    const flush = () => column && paint(column.bar, column.x, 1, column.total / nsPerPixel, 0);
    const weight = (bar) => (bar.label === chosen ? Infinity : bar.total);
    for (const bar of barsWithin(row.bars, this.from, this.to)) {
      const left = this.x(bar.start);
      const width = this.x(bar.end) - left;
      this.merged ||= bar.count > 1 && row.kind === "kernels";
      if (width >= 1) {
        const lower = bar.overlaps ? 5 : 0;
        paint(bar, left, width > 3 ? width - 1 : width, bar.total / (bar.end - bar.start), lower);
        if (width > 36 && bar.count === 1 && height >= 12) {
          this.drawLabel(context, row.look.name(bar.label), left, top + (height + lower) / 2, width);
        }
      } else if (column?.x === Math.floor(left)) {
        column.total += bar.total;
        if (weight(bar) > weight(column.bar)) column.bar = bar;
      } else {
        flush();
        column = { x: Math.floor(left), total: bar.total, bar };
      }
    }
    flush();
    context.globalAlpha = 1;
  }

  drawLabel(context, text, left, middle, width) {
    text = printable(text);
    const fits = Math.floor((text.length * (width - 8)) / context.measureText(text).width);
    context.fillStyle = "#10151d";
    context.fillText(fits < text.length ? `${text.slice(0, Math.max(fits - 2, 1))}…` : text, left + 4, middle + 0.5, width - 6);
  }

  drawUnfinished(context, { unfinished, top, height, look }) {
    const left = this.x(unfinished.since);
    const width = GUTTER + this.width - left;
    context.fillStyle = "#f3aaa5";
    context.fillRect(left, top + 2, width, height - 4);
    if (width > 36) this.drawLabel(context, `unfinished: ${look.name(unfinished.label)}`, left, top + height / 2, width);
  }

  describeWindow() {
    const grain = this.nsPerPixel;
    const parts = [`Showing ${duration(this.to - this.from)}, from ${instant(this.from, grain)} to ${instant(this.to, grain)}.`];
    if (this.merged) {
      const options = `--from ${Math.floor(this.from)}ns --to ${Math.ceil(this.to)}ns`;
      parts.push(" Short kernels are merged. To see each, make this page again with ", element("code", "", options));
    }
    byId("window").replaceChildren(...parts);
  }
}
