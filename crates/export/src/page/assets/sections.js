// Fills in each section for which the report has something.

function showFigures() {
  const { kernels, steps, busy_ns: busy, idle_ns: idle } = report;
  const fates = ["untimed", "filtered", "unfinished", "overwritten"].filter((fate) => kernels[fate]);
  const others = fates.map((fate) => `${integer(kernels[fate])} ${fate}`).join(", ");
  const gpuTime = data.gpus > 1 ? `the time, summed over ${counted(data.gpus, "GPU")}` : "the GPU time";
  const figures = [
    ["Kernels", integer(kernels.submitted), others || "all timed"],
    ["Span", duration(report.span_ns), "first start to last end"],
    ["GPU busy", duration(busy), `${percent(busy, busy + idle)} of ${gpuTime}${kernels.untimed ? ", in timed kernels" : ""}`],
    ["GPU idle", duration(idle), `on ${counted(data.gpus, "GPU")}${kernels.untimed ? ", or in untimed kernels" : ""}`],
    steps && ["Median step", duration(steps.p50_ns), `p99 ${duration(steps.p99_ns)}; ${counted(steps.count, "step")}${steps.count > 1 ? ", the last left out" : ""}`],
  ];
  for (const [title, value, detail] of figures.filter(Boolean)) {
    const parts = [element("span", "hint", title), element("b", "", value), element("span", "hint", detail)];
    show("figures", element("div", "figure", ...parts));
  }
}

function showFindings() {
  const findings = report.findings.map((text, nth) => link(text, visitSubject(data.subjects[nth])));
  if (findings.length) show("findings", list(findings));
}

function showGaps() {
  const words = Object.fromEntries(data.causes.map((cause) => [cause.id, cause.words]));
  const text = ({ cause, waited_for: it }) => words[cause] + (it ? ` (queue ${it.queue} of GPU ${it.gpu})` : "");
  const cause = textColumn("Cause", text, (gap) => element("span", "", swatch(CAUSE_COLOURS[gap.cause]), text(gap)));
  const pieces = report.gaps.map((gap) =>
    styled(element("span"), { flexGrow: gap.total_ns, background: CAUSE_COLOURS[gap.cause] }));
  show("gaps", element("div", "stack", ...pieces));
  showTable("gaps", [cause, numberColumn("Gaps", "count"), TOTALS[1], shareColumn(report.idle_ns)], report.gaps, {
    lead: (gap) => visit(gapsOf(gap.cause)),
    note: "A gap may have several causes. On the timeline it has that of its largest part.",
  });
  const exactly = (gap) => (pieces) => {
    const row = pieces.find((it) => isOf(it.row, gap))?.row;
    return row && { row, bar: decodePiece([gap.start_ns, gap.duration_ns, data.causes.findIndex((it) => it.id === gap.cause), 0, 0, 1]) };
  };
  const columns = [cause, timeColumn("At", "start_ns"), timeColumn("Length", "duration_ns"), textColumn("Next kernel", (gap) => gap.next_kernel)];
  showTable("longest-gaps", columns, report.longest_gaps, { lead: (gap) => visit(allOf("idle"), exactly(gap)) });
}

function showPhases({ phases, steps }) {
  const rows = phases.map((phase, label) => ({ ...phase, label, duration_ns: phase.end_ns - phase.start_ns }));
  const ifKnown = (title, field, format) => numberColumn(title, field, (value) => (value ? format(value) : ""));
  const kind = { ...wordColumn("Phase", (row) => data.phases[row.label][0]), isLink: true };
  const times = [timeColumn("At", "start_ns"), timeColumn("Took", "duration_ns")];
  const steady = [ifKnown("Steps", "steps", integer), ifKnown("p50", "step_ns", duration), ifKnown("Layers", "layers", integer)];
  const evidence = textColumn("Marked by", (row) => data.phases[row.label][1] ?? "", (row) => data.phases[row.label][1] ?? "");
  showTable("phases", [kind, ...times, ...steady, evidence], rows, { lead: (row) => visitPhase(row.label) });
  const step = { ...numberColumn("Step", "number"), isLink: true };
  showTable("slowest-steps", [step, ...times, timeColumn("Busy", "busy_ns"), numberColumn("Kernels", "kernels")], steps?.slowest, { lead: visitStep });
}

function showKernels() {
  const unknown = { total_ns: null, mean_ns: null, p50_ns: null, p99_ns: null, max_ns: null };
  const rows = report.top.map((row, label) => ({ ...row, ...(row.timed ? {} : unknown), label }));
  const remarks = ({ runtime, label }) => [
    runtime ? element("span", "hint", " (runtime)") : "",
    data.unfinished[label] ? element("span", "alarm", ` ${integer(data.unfinished[label])} unfinished`) : "",
  ];
  const title = (row) => element("span", "", swatch(kernelColour(row.label)), name(row.short_name), ...remarks(row));
  const columns = [
    textColumn("Kernel", (row) => row.short_name, title),
    ...TOTALS, shareColumn(report.kernel_ns), ...SPREAD, timeColumn("Max", "max_ns"),
  ];
  const view = table(columns, rows, (row) => visit(callsOf(row.short_name)));
  const nothing = Object.assign(hint(), { id: "no-match", role: "status" });
  byId("search").oninput = ({ target }) => {
    const wanted = target.value.trim();
    const matches = ({ row, line }) => [row.name, line.firstChild.textContent].some((it) => it.toLowerCase().includes(wanted.toLowerCase()));
    view.lines.forEach((it) => (it.line.hidden = !matches(it)));
    nothing.textContent = view.lines.some(({ line }) => !line.hidden) ? "" : printable(`No kernel's name contains “${wanted}”.`);
  };
  show("kernels", view, nothing);
  if (report.disturbance.sampled) show("kernels", hint("Light mode timed only a sample. Times cover that sample, and calls all."));
}

function showDetails({ steps, critical_path: path, ranges, copies, collectives }) {
  const kernel = textColumn("Kernel", (row) => row.kernel);
  showTable("positions", [numberColumn("#", "position"), kernel, ...SPREAD.slice(1)], steps?.positions, { lead: toKernel });
  const kinds = { copy: "copies", host: "the host", hsatap: "packets that hsatap added", dispatch: "dispatch latency" };
  const part = textColumn("Spent on", (it) => it.kernel ?? kinds[it.kind], (it) => (it.kernel ? name(it.kernel) : kinds[it.kind]));
  showTable("path", [part, numberColumn("Times", "count"), TOTALS[1], shareColumn(path?.total_ns)], path?.parts, { lead: toKernel });
  const range = textColumn("Range", (row) => row.path.join(" / "));
  const inferred = { ...timeColumn("Inferred", "inferred_ns"), cell: (row) => (row.inferred_ns ? percent(row.inferred_ns, row.total_ns) : "") };
  const hasInferred = ranges.some((row) => row.inferred_ns);
  const outside = `${duration(report.no_range_ns)} of kernel time (${percent(report.no_range_ns, report.kernel_ns)}) is in no range.`;
  const note = outside + (hasInferred ? " Inferred is what other threads submitted while the range's own waited." : "");
  const rangeTimes = [TOTALS[1], timeColumn("Busy", "busy_ns"), ...(hasInferred ? [inferred] : [])];
  showTable("ranges", [range, numberColumn("Kernels", "calls"), ...rangeTimes], ranges, { note });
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
  ], operations, { lead: () => visitCollectives, note: "Waiting is for the last rank to arrive. Overlap is with other kernels of the same GPU." });
  const rank = textColumn("Rank", (row) => `${row.rank ?? "?"} (pid ${row.pid} on ${row.host})`);
  const before = textColumn("Ran before", (row) => row.ran_before ?? "");
  const lateness = [numberColumn("Times last", "times_last"), timeColumn("Late by", "late_ns")];
  showTable("stragglers", [rank, ...lateness, before], stragglers, { lead: (_, nth) => visitStraggler(nth) });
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
if (data.timeline.length) {
  show("timeline");
  timeline = new Timeline(data.timeline);
  panel = new Panel();
}
showFindings();
if (report.gaps.length) showGaps();
if (report.steps?.each.length) showSteps(report.steps);
if (report.top.length) showKernels();
showPhases(report);
showLateness(report);
showHostCalls(report);
showStreams(report);
showQueues(report);
showShapes(report);
showGraphs(report);
showSites(report);
showResources(report);
showDetails(report);
showDisturbance(report);
