// The zoomable timeline. Times count nanoseconds from the run's start, as `--from` does.

const GUTTER = 116;
const HEADING_HEIGHT = 22;
const AXIS_HEIGHT = 20;
const NARROWEST_VIEW_NS = 50;

// How many pixels beside a thin bar still point at it.
const SLACK = 2;

class Timeline {
  constructor(rows) {
    this.height = 0;
    let heading;
    this.rows = decodeRows(rows).map((row) => {
      const look = LOOKS[row.kind];
      const [top, height] = [this.height, look?.height ?? HEADING_HEIGHT];
      this.height += height;
      if (!look) heading = row.title;
      return { ...row, top, height, look, heading, drawn: [] };
    });
    const extent = (rows) => {
      const ends = rows.flatMap((row) => [row.bars[0]?.start, row.bars.at(-1)?.reach, ...row.unfinished.flatMap((it) => [it.start, it.end])]);
      const known = ends.filter((time) => time !== undefined);
      return known.length ? [Math.min(...known), Math.max(...known)] : null;
    };
    const [start, end] = extent(this.rows);
    [this.start, this.span] = [start, Math.max(end - start, NARROWEST_VIEW_NS)];
    this.canvas = byId("bars");
    // The set of pieces that stands out, and the one in the panel.
    [this.choice, this.selected] = [null, null];
    this.onselect = () => {};
    this.listen();
    this.view(...(extent(this.rows.filter((row) => ["kernels", "waiting"].includes(row.kind))) ?? [start, end]));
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

  // Marks a piece, and brings it into sight at a size at which it can be seen.
  select(selected, { keepsZoom = false } = {}) {
    this.selected = selected;
    this.pan(0);
    if (!selected) return;
    const { row, bar: { at, took } } = selected;
    const length = this.to - this.from;
    const isLegible = took >= 8 * this.nsPerPixel && took <= length;
    const wanted = keepsZoom || isLegible ? length : took * (["steps", "phases"].includes(row.kind) ? 1.2 : 8);
    if (wanted !== length || at + took < this.from || at > this.to || (!keepsZoom && (at < this.from || at + took > this.to))) {
      this.view(at + took / 2 - wanted / 2, at + took / 2 + wanted / 2);
    }
    const rows = byId("rows");
    rows.scrollTop = Math.min(Math.max(rows.scrollTop, row.top + row.height - rows.clientHeight), Math.max(row.top - HEADING_HEIGHT, 0));
  }

  // The piece nearest to the selected one, or to the middle, in the next row that has any.
  inNextRow(direction) {
    const rows = this.rows.filter((row) => row.look);
    const row = rows[this.selected ? rows.indexOf(this.selected.row) + direction : rows.findIndex((it) => it.kind === "kernels")] ?? this.selected?.row ?? rows[0];
    const time = this.selected?.bar.at ?? (this.from + this.to) / 2;
    const distance = (bar) => Math.max(bar.start - time, time - bar.end, 0);
    return { row, bar: [...row.bars, ...row.unfinished].reduce((a, b) => (distance(b) < distance(a) ? b : a)) };
  }

  inSameRow(direction) {
    if (!this.selected) return this.inNextRow(0);
    const { row, bar: { at } } = this.selected;
    const bars = [...row.bars, ...row.unfinished];
    return { row, bar: (direction > 0 ? bars.find((it) => it.at > at) : bars.findLast((it) => it.at < at)) ?? this.selected.bar };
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
      ArrowLeft: ({ shiftKey }) => (shiftKey ? this.onselect(this.inSameRow(-1)) : this.pan(-100)),
      ArrowRight: ({ shiftKey }) => (shiftKey ? this.onselect(this.inSameRow(1)) : this.pan(100)),
      ArrowUp: () => this.onselect(this.inNextRow(-1)), ArrowDown: () => this.onselect(this.inNextRow(1)),
      Enter: () => this.onselect(this.selected ?? this.inNextRow(0)),
    };
    byId("zoom-in").onclick = keys["+"];
    byId("zoom-out").onclick = keys["-"];
    byId("zoom-all").onclick = keys[0];
    canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
      event.preventDefault();
      keys[event.key](event);
    };
    canvas.onclick = (event) => {
      const found = Math.abs(event.clientX - this.pressedX) < 4 && this.drawnAt(event.offsetX, event.offsetY);
      if (found) this.onselect(found, { keepsZoom: true });
    };
    canvas.ondblclick = (event) => this.zoom(0.25, this.timeAt(event.offsetX));
    canvas.onwheel = (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 200), this.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else return;
      event.preventDefault();
    };
    canvas.onpointerdown = (event) => {
      this.pressedX = event.clientX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const dragging = canvas.hasPointerCapture(event.pointerId);
      if (dragging) this.pan(this.pointerX - event.clientX);
      this.pointerX = event.clientX;
      const found = !dragging && this.drawnAt(event.offsetX, event.offsetY);
      tooltip(event, found ? tooltipLines(found.row, found.bar, this.nsPerPixel) : null);
    };
    canvas.onpointerenter = (event) => (this.pointerX = event.clientX);
    canvas.onpointerleave = (event) => tooltip(event, null);
    new ResizeObserver(() => this.pan(0)).observe(byId("rows"));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.pan(0);
  }

  // What is on top at a point, by the record of the last drawing.
  drawnAt(x, y) {
    const row = this.rows.find((row) => y >= row.top && y < row.top + row.height);
    if (!row || x < GUTTER) return null;
    const near = (slack) => row.drawn.findLast((it) => x >= it.left - slack && x < it.right + slack && y >= it.top - slack);
    const bar = (near(0) ?? near(SLACK))?.bar;
    return bar ? { row, bar } : null;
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
      if (row.look) this.drawRow(context, row);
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

  // Chosen pieces lie on top of the others, and the selected one on top of all.
  drawRow(context, row) {
    const visible = [...barsWithin(row.bars, this.from, this.to)];
    const isVisible = (bar) => bar.end >= this.from && bar.start <= this.to;
    const isChosen = (bar) => this.choice.has(row, bar);
    this.merged ||= row.kind === "kernels" && visible.some((bar) => bar.count > 1);
    row.drawn = [];
    const dims = this.choice?.kind === row.kind;
    this.drawBars(context, row, dims ? visible.filter((bar) => !isChosen(bar)) : visible, dims ? 0.2 : null);
    if (dims) this.drawBars(context, row, visible.filter(isChosen), 1);
    if (dims) this.drawBars(context, row, row.slowest.filter((bar) => isVisible(bar) && isChosen(bar)), 1);
    this.drawBars(context, row, row.unfinished.filter(isVisible), 1);
    const bar = this.selected?.row === row && this.selected.bar;
    if (!bar || !isVisible(bar)) return;
    this.drawBars(context, row, [bar], 1);
    context.strokeStyle = themeColour("text");
    context.lineWidth = 2;
    context.strokeRect(this.x(bar.at) - 1, row.top + 1, Math.max(this.x(bar.at + bar.took) - this.x(bar.at), 1) + 2, row.height - 2);
  }

  // Bars narrower than a pixel are summed for each column, so a frame costs little at any zoom.
  // Without an `opacity`, a bar is as strong as it is full.
  drawBars(context, row, bars, opacity) {
    const [top, height, nsPerPixel] = [row.top + 2, row.height - 4, this.nsPerPixel];
    const paint = (bar, left, width, filled, lower) => {
      context.globalAlpha = opacity ?? 0.4 + 0.6 * Math.min(filled, 1);
      context.fillStyle = bar.isOpen && row.kind !== "waiting" ? "#f3aaa5" : row.look.colour(bar.label);
      context.fillRect(left, top + lower, width, height - lower);
      row.drawn.push({ bar, left, right: left + width, top: row.top + lower });
    };
    let column = null;
    const flush = () => column && paint(column.bar, column.x, 1, column.total / nsPerPixel, 0);
    for (const bar of bars) {
      const left = this.x(bar.start);
      const width = this.x(bar.end) - left;
      if (width >= 1) {
        const lower = bar.overlaps ? 8 : 0;
        paint(bar, left, width > 3 ? width - 1 : width, bar.total / (bar.end - bar.start), lower);
        if (width > 36 && (bar.count === 1 || bar.isOpen) && height >= 12) {
          const text = bar.isOpen ? unfinishedText(row, bar) : row.look.name(bar.label);
          this.drawLabel(context, text, left, top + (height + lower) / 2, width);
        }
      } else if (column?.x === Math.floor(left)) {
        column.total += bar.total;
        if (bar.took > column.bar.took) column.bar = bar;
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
