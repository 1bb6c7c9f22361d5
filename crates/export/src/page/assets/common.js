// Formatting and building blocks. Text reaches the page only as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const report = data.report;
const byId = (id) => document.getElementById(id);

const PALETTE = [
  "#4c86d9", "#f0913a", "#4fae6d", "#d9628c", "#8f74d4", "#3fb3bd",
  "#c9a92c", "#b5794f", "#7fa0b8", "#93b844", "#c877c9", "#e27c66",
];
const NEUTRAL = "#98a3b5";
const CAUSE_COLOURS = {
  "host-late": "#e0a030", "other-queue": "#8f74d4", copy: "#3fb3bd", "host-signal": "#d9628c",
  hsatap: "#c8322b", dispatch: "#7fa0b8", unknown: "#b9c0cc",
};
const kernelColour = (row) => (row < report.top.length ? PALETTE[row % PALETTE.length] : NEUTRAL);
const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const unitOf = (ns) => UNITS.find(([size]) => Math.abs(ns) >= size) ?? UNITS.at(-1);

function duration(ns) {
  if (ns == null) return "unknown";
  const [size, unit] = unitOf(ns);
  const value = ns / size;
  return `${value.toFixed(size === 1 || value >= 100 ? 0 : value >= 10 ? 1 : 2)} ${unit}`;
}

// An instant, with enough digits to tell it from one that is `grain` later.
function instant(ns, grain) {
  const [size, unit] = unitOf(Math.max(ns, grain));
  const digits = Math.ceil(Math.log10(size / Math.max(grain, 1)) - 1e-9);
  return `${(ns / size).toFixed(Math.max(digits, 0))} ${unit}`;
}

const integers = new Intl.NumberFormat("en-US");
const integer = (number) => integers.format(number);
const counted = (number, noun) => `${integer(number)} ${noun}${number === 1 ? "" : "s"}`;

function byteSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

// A grid or workgroup size without its trailing ones.
const dimensions = (sizes) => sizes.slice(0, Math.max(sizes.findLastIndex((it) => it > 1), 0) + 1).map(integer).join("×");

// Such as `/src/train.py:88`, or `/bin/train+0x1c40`; and the same without its folder.
const wholePlaceOf = ({ file, line, module, address }) =>
  (file !== null && line !== null ? `${file}:${line}` : `${module ?? ""}+0x${(address ?? 0).toString(16)}`);
const placeOf = (site) => wholePlaceOf(site).split("/").at(-1);

// Control characters, and those that reorder text, are shown as escapes.
const printable = (text) =>
  text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (it) => `\\u{${it.codePointAt(0).toString(16)}}`);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}

function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

const name = (text) => element("span", "name", text);
const hint = (...children) => element("p", "hint", ...children);
const list = (items) => element("ul", "", ...items.map((item) => element("li", "", item)));
const swatch = (background) => styled(element("span", "swatch"), { background });

function share(part, whole) {
  const filled = styled(element("span"), { width: percent(part, whole) });
  return element("span", "", percent(part, whole), element("span", "meter", filled));
}

function show(id, ...children) {
  byId(id).append(...children);
  byId(id).hidden = false;
}

// Shows `lines` beside the pointer, or hides the tooltip if there are none.
function tooltip(event, lines) {
  const box = byId("tooltip");
  box.hidden = !lines;
  if (!lines) return;
  box.replaceChildren(...lines.map((line) => element("div", "", line)));
  styled(box, { left: "0px" });
  const left = Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 24);
  const top = Math.min(event.clientY + 16, innerHeight - box.offsetHeight - 8);
  styled(box, { left: `${Math.max(left, 0)}px`, top: `${top}px` });
}

// Clears a canvas and returns its context, scaled to the screen's pixels.
function surface(canvas, height, width = canvas.clientWidth) {
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

// The smallest of 1, 2, 5, 10, 20... that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

const textColumn = (title, key, cell = (row) => name(key(row))) => ({ title, key, cell, className: "text" });
const numberColumn = (title, field, format = integer) =>
  ({ title, key: (row) => row[field] ?? -1, cell: (row) => format(row[field]), className: "" });
const timeColumn = (title, field) => numberColumn(title, field, duration);
const shareColumn = (whole) => numberColumn("Share", "total_ns", (ns) => (ns === null ? "" : share(ns, whole)));

const TOTALS = [numberColumn("Calls", "calls"), timeColumn("Total", "total_ns")];
const SPREAD = [timeColumn("Mean", "mean_ns"), timeColumn("p50", "p50_ns"), timeColumn("p99", "p99_ns")];

// With a `lead`, each row is a link: that gives what to do for a row, or nothing.
const showTable = (id, columns, rows, { lead, note } = {}) => rows?.length && show(id, table(columns, rows, lead), note ? hint(note) : "");

// A table that sorts by any column. Its `lines` have each row's data and element.
function table(columns, rows, lead) {
  const linked = columns.find((column) => column.isLink) ?? columns.find((column) => column.className === "text");
  const lines = rows.map((row, place) => {
    const action = timeline && lead?.(row, place);
    const cell = (column) => (action && column === linked ? link(column.cell(row), action) : column.cell(row));
    const line = element("tr", action ? "linked" : "", ...columns.map((column) => element("td", column.className, cell(column))));
    // A click on the row is one on its link, unless it has selected text.
    if (action) line.onclick = () => getSelection().isCollapsed && (line.querySelector("a").focus(), action());
    return { row, line };
  });
  const body = element("tbody", "", ...lines.map(({ line }) => line));
  const headings = columns.map((column) => {
    const heading = element("th", column.className, element("button", "", column.title));
    heading.onclick = () => {
      const rising = heading.ariaSort ? heading.ariaSort === "descending" : column.className !== "";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = rising ? "ascending" : "descending";
      const compare = (a, b) => (a < b ? -1 : a > b ? 1 : 0) * (rising ? 1 : -1);
      lines.sort((a, b) => compare(column.key(a.row), column.key(b.row)));
      body.replaceChildren(...lines.map(({ line }) => line));
      view.scrollTop = 0;
    };
    return heading;
  });
  const view = element("div", "scroll", element("table", "", element("thead", "", element("tr", "", ...headings)), body));
  return Object.assign(view, { lines });
}
