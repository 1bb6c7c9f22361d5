// The sections in the program's own terms: streams, graphs, calls, lines and resources.

const ACTIVITIES = {
  synchronizing: "synchronising", copying: "copying", allocating: "allocating",
  "loading-code": "loading code", launching: "launching", program: "program",
};
const LIMITS = { "vector-registers": "VGPRs", "scalar-registers": "SGPRs", lds: "LDS" };

const toKernel = ({ kernel }) => kernel && visit(callsOf(kernel));
const wordColumn = (title, key) => ({ title, key, cell: key, className: "word" });
const idColumn = (title, field) => numberColumn(title, field, String);
const activityColumn = wordColumn("Activity", (row) => ACTIVITIES[row.activity] ?? "unknown");
const PROCESS = [...(data.hosts ? [wordColumn("Host", (row) => printable(data.hosts[row.process]))] : []), idColumn("Pid", "pid")];
const pidColumn = (rows) => (rows.some((row) => row.process !== rows[0].process) ? PROCESS : []);

// A text that shows its site's function and whole path under the pointer.
function located(text, site) {
  const whole = [site?.function, site?.file ?? site?.module].filter(Boolean);
  return Object.assign(name(text), { title: printable(whole.join(" in ")) });
}

const siteColumn = (title, key, siteOf = (row) => row.site) => textColumn(title, key, (row) => located(key(row), siteOf(row)));

// A row for each place of an activity, and one for the time that those leave.
function placesOf(activity) {
  const rest = activity.places.reduce((ns, place) => ns - place.total_ns, activity.total_ns);
  return [...activity.places, ...(rest > 0 ? [{ total_ns: rest }] : [])].map((part) => ({ ...activity, ...part }));
}

function showLateness({ host_late: activities, idle_ns: idle }) {
  const rows = activities.flatMap(placesOf).sort((a, b) => b.total_ns - a.total_ns);
  const where = ({ relation, call, site, places }) =>
    relation ? `${relation} ${call}${site ? ` at ${placeOf(site)}` : ""}` : places.length ? "elsewhere" : "";
  showTable("late", [siteColumn("Where", where), activityColumn, TOTALS[1], { ...shareColumn(idle), title: "Of idle" }], rows,
    { lead: ({ relation, call, site }) => visit(relation && relation !== "before" ? hostCallsOf(call, site && placeOf(site)) : gapsOf("host-late")) });
}

function showHostCalls({ host_calls: calls }) {
  const title = (row) => row.name + (row.unfinished ? ` (${integer(row.unfinished)} unfinished)` : "");
  const columns = [textColumn("Call", title), activityColumn, ...TOTALS, timeColumn("p50", "p50_ns"), timeColumn("Max", "max_ns")];
  showTable("calls", columns, calls, { lead: (row) => visit(hostCallsOf(row.name)), note: "Calls that may block, and any other that took long." });
  const sites = calls.flatMap((call) => call.sites.map((site) => ({ ...site, name: call.name })));
  sites.sort((a, b) => b.total_ns - a.total_ns);
  showTable("callers", [wordColumn("Call", (row) => row.name), siteColumn("Line", (row) => placeOf(row.site)), ...TOTALS], sites,
    { lead: (row) => visit(hostCallsOf(row.name, placeOf(row.site))) });
}

// Whether a row of the timeline is of the same process, and GPU, as a row of a table.
const isOf = (row, { process, gpu }) => row.process === process && (gpu === undefined || row.gpu === gpu);

function showStreams({ streams, kernel_ns: all }) {
  const stream = { ...numberColumn("Stream", "stream", (number) => (number ? `${number}` : "default")), isLink: true };
  const copies = streams.some((row) => row.copies) ? [numberColumn("Copies", "copies"), timeColumn("Copying", "copy_ns")] : [];
  const queues = { ...wordColumn("Queues", (row) => row.queues.join(", ")), key: (row) => row.queues[0] ?? 0 };
  const kernels = [numberColumn("Kernels", "calls"), TOTALS[1], shareColumn(all)];
  showTable("streams", [...pidColumn(streams), idColumn("GPU", "gpu"), stream, ...kernels, ...copies, queues], streams,
    { lead: (it) => visit(kernelsOf("of that stream", ({ stream }, row) => stream === it.stream && isOf(row, it))) });
}

function showQueues({ queues }) {
  const rows = queues.map((row) => ({ ...row, p50: row.latency?.p50_ns, p99: row.latency?.p99_ns }));
  const queue = [...pidColumn(rows), idColumn("GPU", "gpu"), { ...idColumn("Queue", "queue"), isLink: true }];
  showTable("queues", [...queue, numberColumn("Kernels", "calls"), TOTALS[1], timeColumn("Latency p50", "p50"), timeColumn("p99", "p99")], rows, {
    lead: (it) => visit(kernelsOf("of that queue", ({ queue }, row) => queue === it.queue && isOf(row, it))),
    note: "Latency is from submission to start.",
  });
}

function showShapes({ shapes }) {
  const size = (title, field) => ({ ...numberColumn(title, field, dimensions), key: (row) => row[field].reduce((a, b) => a * b) });
  const hasShape = ({ grid, workgroup }) => {
    const fits = data.lists.shapes.map((it) => `${it.slice(0, 2)}` === `${[grid, workgroup]}`);
    return (_, bar) => fits[bar.shape - 1];
  };
  showTable("shapes", [textColumn("Kernel", (row) => row.kernel), size("Grid", "grid"), size("Group", "workgroup"), ...TOTALS, SPREAD[1]], shapes,
    { lead: (row) => () => panel.visit(callsOf(row.kernel, " with that shape", hasShape(row))) });
}

function showGraphs({ graphs }) {
  const graph = [...pidColumn(graphs), idColumn("Graph", "id")];
  const rows = graphs.map((row) => ({ ...row, made: row.builds + row.updates }));
  const counts = [numberColumn("Launches", "launches"), numberColumn("Builds", "made"), numberColumn("Kernels", "calls")];
  const use = wordColumn("Use", (row) => (row.rebuilt ? "rebuilt" : "replayed"));
  const note = "Times are those of a launch, from its first start to its last end. Builds include updates.";
  const lead = (it) => visit(kernelsOf(`of graph ${it.id}${it.node ? `, node ${it.node}` : ""}`, ({ graph, node }, row) =>
    graph === it.id && (!it.node || node === it.node) && isOf(row, it)));
  showTable("graphs", [...graph, { ...use, isLink: true }, ...counts, TOTALS[1], ...SPREAD.slice(1)], rows, { lead, note });
  const nodes = graphs.flatMap(({ process, pid, id, nodes }) => nodes.map((node) => ({ process, pid, id, ...node })));
  showTable("nodes", [...graph, idColumn("Node", "node"), textColumn("Kernel", (row) => row.kernel), TOTALS[1], ...SPREAD.slice(1)], nodes, { lead });
}

function showSites({ sites }) {
  const line = (row) => placeOf(row) + (row.function ? ` in ${row.function}` : "");
  showTable("sites", [siteColumn("Line", line, (row) => row), textColumn("Kernel", (row) => row.kernel), ...TOTALS], sites,
    { lead: (row) => visit(callsOf(row.kernel, ` at ${placeOf(row)}`, (_, bar) => isAt(bar, placeOf(row)))) });
}

function showResources({ top }) {
  const rows = top.filter((row) => !row.runtime && row.resources?.registers).map(({ short_name: kernel, resources }) =>
    ({ kernel, ...resources, ...resources.registers, ...resources.occupancy }));
  const waves = { ...numberColumn("Waves", "waves"), cell: (row) => (row.occupancy ? `${row.waves}/${row.max_waves}` : "") };
  const columns = [
    textColumn("Kernel", (row) => row.kernel),
    numberColumn("VGPR", "vector"), numberColumn("AGPR", "accumulator"), numberColumn("SGPR", "scalar"),
    numberColumn("LDS", "lds_bytes", byteSize), numberColumn("Scratch", "scratch_bytes", byteSize),
    waves, wordColumn("Limit", (row) => LIMITS[row.limited_by] ?? ""),
  ];
  showTable("resources", columns, rows, { lead: toKernel, note: "Waves are those that fit on a SIMD, for the launch shape with the most time." });
}
