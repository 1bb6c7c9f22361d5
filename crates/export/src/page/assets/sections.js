// Fills in each section for which the report has something.

let timeline = null;

function showFigures() {
  const { kernels, steps, busy_ns: busy, idle_ns: idle } = report;
  const fates = ["untimed", "filtered", "unfinished", "overwritten"].filter((fate) => kernels[fate]);
  const others = fates.map((fate) => `${integer(kernels[fate])} ${fate}`).join(", ");
  const figures = [
    ["Kernels", integer(kernels.submitted), others || "all timed"],
    ["Span", duration(report.span_ns), "first start to last end"],
    ["GPU busy", duration(busy), `${percent(busy, busy + idle)} of the GPU time`],
    ["GPU idle", duration(idle), `on ${counted(data.gpus, "GPU")}`],
    steps && ["Median step", duration(steps.p50_ns), `${counted(steps.count, "step")}, p99 ${duration(steps.p99_ns)}`],
  ];
  for (const [title, value, detail] of figures.filter(Boolean)) {
    const parts = [element("span", "hint", title), element("b", "", value), element("span", "hint", detail)];
    show("figures", element("div", "figure", ...parts));
  }
}

function showGaps() {
  const words = Object.fromEntries(data.causes.map((cause) => [cause.id, cause.words]));
  const cause = ({ cause, waited_for: it }) => words[cause] + (it ? ` (queue ${it.queue} of GPU ${it.gpu})` : "");
  const pieces = report.gaps.map((gap) =>
    styled(element("span"), { flexGrow: gap.total_ns, background: CAUSE_COLOURS[gap.cause] }));
  const columns = [
    textColumn("Cause", cause, (gap) => element("span", "", swatch(CAUSE_COLOURS[gap.cause]), cause(gap))),
    numberColumn("Gaps", "count"), timeColumn("Total", "total_ns"), shareColumn(report.idle_ns),
  ];
  show("gaps", element("div", "stack", ...pieces), table(columns, report.gaps));
}

// One bar a step; where steps outnumber the pixels, the slowest of each group.
function showSteps({ each, count, p50_ns: median, kernels_per_step: length }) {
  const [left, top, height] = [58, 8, 112];
  const canvas = element("canvas");
  const coverage = each.length < count ? ` Only the first ${integer(each.length)} are drawn.` : "";
  const legend = `${counted(length, "kernel")} a step. Dark is busy, light idle, red off the scale; the line is the median.`;
  show("steps", canvas, hint(`${legend} Click a step to see it.${coverage}`));
  let bars, pitch;
  const draw = () => {
    const width = Math.max(canvas.clientWidth - left, 1);
    const group = Math.ceil((each.length * 2) / width);
    const slowest = (steps) => steps.reduce((a, b) => (b.duration_ns > a.duration_ns ? b : a));
    bars = Array.from({ length: Math.ceil(each.length / group) }, (_, at) => slowest(each.slice(at * group, (at + 1) * group)));
    pitch = width / bars.length;
    // One slow first step must not flatten all the others.
    const ceiling = Math.max(Math.min(slowest(bars).duration_ns, 4 * median), 1);
    const y = (ns) => top + height * (1 - Math.min(ns / ceiling, 1));
    const context = surface(canvas, top + height + 16);
    context.textAlign = "right";
    context.fillStyle = themeColour("quiet");
    for (let ns = 0; ns <= ceiling; ns += roundStep(ceiling / 4)) context.fillText(ns ? instant(ns, roundStep(ceiling / 4)) : "0", left - 6, y(ns));
    context.fillText(`step ${each.length}`, left + width, top + height + 9);
    bars.forEach((step, at) => {
      context.fillStyle = themeColour(step.duration_ns > ceiling ? "alarm" : "accent");
      for (const [ns, alpha] of [[step.duration_ns, 0.3], [Math.min(step.busy_ns, step.duration_ns), 1]]) {
        context.globalAlpha = alpha;
        context.fillRect(left + at * pitch, y(ns), pitch * 0.85, y(0) - y(ns));
      }
    });
    context.fillStyle = themeColour("text");
    context.fillRect(left, Math.round(y(median)), width, 1);
  };
  const stepAt = (event) => bars[Math.floor((event.offsetX - left) / pitch)];
  canvas.onpointermove = (event) => {
    const step = stepAt(event);
    const details = step && `busy ${duration(step.busy_ns)}, ${counted(step.kernels, "kernel")}`;
    tooltip(event, step && [`Step ${step.number}: ${duration(step.duration_ns)}`, details]);
  };
  canvas.onpointerleave = (event) => tooltip(event, null);
  canvas.onclick = (event) => stepAt(event) && timeline?.reveal(stepAt(event).start_ns, stepAt(event).duration_ns);
  new ResizeObserver(draw).observe(byId("steps"));
}

function showKernels() {
  const unknown = { total_ns: null, mean_ns: null, p50_ns: null, p99_ns: null, max_ns: null };
  const rows = report.top.map((row, index) => ({ ...row, ...(row.timed ? {} : unknown), index }));
  const title = (row) =>
    element("span", "", swatch(kernelColour(row.index)), name(row.short_name), row.runtime ? element("span", "hint", " (runtime)") : "");
  const columns = [
    textColumn("Kernel", (row) => row.short_name, title),
    ...TOTALS, shareColumn(report.kernel_ns), ...SPREAD, timeColumn("Max", "max_ns"),
  ];
  const wholeName = Object.assign(element("p", "name"), { id: "whole-name" });
  const choose = (row) => {
    const again = row.line.classList.contains("chosen");
    rows.forEach((other) => other.line.classList.toggle("chosen", other === row && !again));
    wholeName.textContent = again ? "" : printable(row.name);
    timeline?.highlight(again ? null : row.index);
  };
  const view = table(columns, rows, (line, row) => {
    row.line = line;
    line.onclick = () => choose(row);
  });
  view.classList.add("choosable");
  byId("search").oninput = ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    rows.forEach((row) => (row.line.hidden = ![row.name, row.short_name].some((it) => it.toLowerCase().includes(wanted))));
  };
  show("kernels", view, wholeName);
  if (report.disturbance.sampled) show("kernels", hint("Light mode timed only a sample. Times cover that sample, and calls all."));
}

function showDetails({ steps, critical_path: path, ranges, copies, collectives }) {
  const kernel = textColumn("Kernel", (row) => row.kernel);
  showTable("positions", [numberColumn("#", "position"), kernel, ...SPREAD.slice(1)], steps?.positions);
  const kinds = { copy: "copies", host: "the host", hsatap: "packets that hsatap added", dispatch: "dispatch latency" };
  const part = textColumn("Spent on", (it) => it.kernel ?? kinds[it.kind], (it) => (it.kernel ? name(it.kernel) : kinds[it.kind]));
  showTable("path", [part, numberColumn("Times", "count"), TOTALS[1], shareColumn(path?.total_ns)], path?.parts);
  const range = textColumn("Range", (row) => row.path.join(" / "));
  const inferred = { ...timeColumn("Inferred", "inferred_ns"), cell: (row) => (row.inferred_ns ? percent(row.inferred_ns, row.total_ns) : "") };
  const hasInferred = ranges.some((row) => row.inferred_ns);
  const outside = `${duration(report.no_range_ns)} of kernel time (${percent(report.no_range_ns, report.kernel_ns)}) is in no range.`;
  const legend = hint(outside, hasInferred ? " Inferred is what other threads submitted while the range's own waited." : "");
  const rangeTimes = [TOTALS[1], timeColumn("Busy", "busy_ns"), ...(hasInferred ? [inferred] : [])];
  showTable("ranges", [range, numberColumn("Kernels", "calls"), ...rangeTimes], ranges, legend);
  const place = (gpu) => (gpu === null ? "host" : `GPU ${gpu}`);
  const direction = textColumn("Direction", (row) => `${place(row.source)} → ${place(row.destination)}`);
  const rate = numberColumn("Bandwidth", "bytes_per_second", (it) => (it === null ? "unknown" : `${(it / 1e9).toFixed(2)} GB/s`));
  const without = [numberColumn("Untimed", "untimed"), numberColumn("Unfinished", "unfinished")];
  const hasOthers = copies?.some((row) => row.untimed || row.unfinished);
  const asKernels = copies.some((row) => row.as_kernels) ? [numberColumn("As kernels", "as_kernels")] : [];
  showTable("copies", [direction, ...TOTALS, ...asKernels, numberColumn("Bytes", "bytes"), rate, ...(hasOthers ? without : [])], copies);
  showCollectives(collectives ?? {});
}

function showCollectives({ operations, stragglers }) {
  const known = (format) => (value) => (value === null ? "unknown" : format(value));
  const overlap = (row) => known((ns) => percent(ns, row.total_ns))(row.overlap_ns);
  showTable("collectives", [
    textColumn("Communicator", (row) => row.name ?? row.communicator),
    numberColumn("Ranks", "ranks", known(integer)),
    textColumn("Operation", (row) => row.operation),
    TOTALS[0],
    numberColumn("Bytes", "bytes"),
    numberColumn("Waiting", "wait_ns", known(duration)),
    numberColumn("Transfer", "transfer_ns", known(duration)),
    numberColumn("Bus rate", "bus_bytes_per_second", known((it) => `${(it / 1e9).toFixed(2)} GB/s`)),
    { ...timeColumn("Overlap", "overlap_ns"), cell: overlap },
  ], operations, hint("Waiting is for the last rank to arrive. Overlap is with other kernels of the same GPU."));
  const rank = textColumn("Rank", (row) => `${row.rank ?? "?"} (pid ${row.pid} on ${row.host})`);
  const before = textColumn("Ran before", (row) => row.ran_before ?? "");
  const lateness = [numberColumn("Times last", "times_last"), timeColumn("Late by", "late_ns")];
  showTable("stragglers", [rank, ...lateness, before], stragglers);
}

function showDisturbance({ disturbance, injected, kernels, notes }) {
  const added = `${counted(injected.markers, "marker")} and ${counted(injected.barriers, "barrier")}`;
  const facts = disturbance.imported
    ? ["Imported from another profiler: dependencies, and what that profiler disturbed, are unknown."]
    : [
        `Added ${added}; the GPU waited ${duration(disturbance.idle_ns)} for them.`,
        `${counted(kernels.untimed, "kernel")} untimed.`,
        `Error between the GPU's and the host's clocks: ${duration(disturbance.clock_error_ns)}.`,
      ];
  const order = disturbance.unnatural_order.map((way) => `The run was ${way}, so the order may not be the natural one.`);
  show("disturbance", list([...facts, ...order, ...notes, ...data.left_out]));
}

byId("subject").textContent = printable(data.subject);
document.title = `hsatap report: ${printable(data.subject)}`;
showFigures();
if (data.stuck) showStuck(data.stuck);
const findings = [...new Set([report.empty_reason, ...report.findings])].filter(Boolean);
if (findings.length) show("findings", list(findings));
if (data.timeline.length) {
  show("timeline");
  timeline = new Timeline(data.timeline);
}
if (report.gaps.length) showGaps();
if (report.steps?.each.length) showSteps(report.steps);
if (report.top.length) showKernels();
showLateness(report);
showHostCalls(report);
showStreams(report);
showGraphs(report);
showSites(report);
showResources(report);
showDetails(report);
showDisturbance(report);
