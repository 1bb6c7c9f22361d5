// Leading from a finding or a row to its place on the timeline, and the panel that describes a piece.

let timeline = null;

// Choices: sets of pieces from rows of one kind. `title` completes "3 of 20 ...".
const choice = (kind, title, has) => ({ kind, title, has: (row, bar) => row.kind === kind && has(row, bar) });
const labelsByName = new Map(report.top.map((row, label) => [row.short_name, label]));

function callsOf(kernel, where = "", has = () => true) {
  const label = labelsByName.get(kernel);
  return choice("kernels", `calls of ${kernel}${where}`, (row, bar) => bar.label === label && has(row, bar));
}
const kernelsOf = (title, has) => choice("kernels", `kernels ${title}`, (row, bar) => has(originOf(bar), row, bar));
const gapsOf = (cause) => choice("idle", "gaps of that cause", (_, bar) => data.causes[bar.label].id === cause);
const hostCallsOf = (call, place) => choice("calls", `calls of ${call}${place ? ` at ${place}` : ""}`, (row, bar) =>
  row.look.name(bar.label) === call && (!place || isAt(bar, place)));
const isAt = (bar, place) => Boolean(originOf(bar).site) && placeOf(originOf(bar).site) === place;
const allOf = (kind) => choice(kind, `${LOOKS[kind].noun}s`, () => true);

// The chosen pieces that the page has, in the order of their starts.
function piecesOf(chosen) {
  const ofRow = (row) => {
    const bars = [...row.bars, ...row.unfinished].filter((bar) => chosen.has(row, bar));
    const isMissing = (slowest) => chosen.has(row, slowest) && ![...barsWithin(row.bars, slowest.at, slowest.at)].some((it) => it.at === slowest.at);
    return [...bars, ...row.slowest.filter(isMissing)].map((bar) => ({ row, bar }));
  };
  return timeline.rows.filter((row) => row.kind === chosen.kind).flatMap(ofRow).sort((a, b) => a.bar.at - b.bar.at);
}

const longestOf = (pieces) => pieces.reduce((a, b) => (b.bar.took > a.bar.took ? b : a), pieces[0]);

// Findings are about the steady phases, so they lead into one if they can.
function longestSteady(pieces) {
  const steady = report.phases.filter((it) => it.kind === "steady");
  const isSteady = ({ bar }) => steady.some((it) => bar.at >= it.start_ns + it.warm_up_ns && bar.at < it.end_ns);
  return longestOf(pieces.filter(isSteady)) ?? longestOf(pieces);
}

function factsOf({ row, bar }) {
  const [{ queue, stream, graph, node, call, site }, [grid, workgroup, lds, scratch] = []] = [originOf(bar), shapeOf(bar)];
  const registers = bar.shape ? report.top[bar.label]?.resources?.registers : null;
  const isAt = (it) => it.start_ns === bar.at;
  const [step, phase] = [row.kind === "steps" && report.steps.each[bar.label - 1], row.kind === "phases" && report.phases[bar.label]];
  const gap = row.kind === "idle" && report.longest_gaps.find(isAt);
  return {
    Start: instant(bar.at, Math.max(bar.took / 100, 1)),
    [bar.isOpen ? "Unfinished for" : "Took"]: duration(bar.took) + (bar.isOpen ? ", up to the last sign of life" : ""),
    Waiting: row.kind === "waiting" && counted(bar.count, "kernel"),
    Busy: step && `${duration(step.busy_ns)}, with ${counted(step.kernels, "kernel")}`,
    Steps: phase?.steps > 0 && `${integer(phase.steps)}, marked by ${data.phases[bar.label][1]}`,
    "Next kernel": gap && gap.next_kernel,
    Where: row.heading + (row.kind === "calls" ? `, ${row.title}` : ""),
    Stream: stream === 0 ? "default" : stream?.toString(),
    Queue: queue?.toString(),
    Graph: graph && `${graph}${node ? `, node ${node}` : ""}`,
    Call: call,
    Grid: grid?.[0] > 0 && `${dimensions(grid)} work-items in groups of ${dimensions(workgroup)}`,
    Registers: registers && `${registers.vector} VGPR, ${registers.accumulator} AGPR, ${registers.scalar} SGPR`,
    Memory: grid && `${byteSize(lds)} LDS, ${byteSize(scratch)} scratch`,
    Line: site && [wholePlaceOf(site), site.function].filter(Boolean).join(" in "),
  };
}

class Panel {
  constructor() {
    timeline.onselect = (piece, options) => this.inspect(piece, options);
    const step = (by) => () => this.show(this.pieces[this.place + by] ?? timeline.selected);
    const keys = { p: step(-1), n: step(1), s: () => this.show(longestOf(this.pieces)), Escape: () => this.close() };
    Object.entries({ previous: "p", next: "n", slowest: "s", close: "Escape" }).forEach(([id, key]) => (byId(id).onclick = keys[key]));
    byId("timeline").onkeydown = (event) => void (timeline.selected && !event.ctrlKey && !event.metaKey && keys[event.key]?.());
  }

  // A piece that was picked on the timeline. Unless it is among the chosen, its like are chosen.
  inspect({ row, bar }, options) {
    if (!this.chosen?.has(row, bar)) {
      const hasLike = ["kernels", "calls", "idle"].includes(row.kind);
      const title = row.kind === "idle" ? "gaps of that cause" : `calls of ${row.look.name(bar.label)}`;
      this.choose(hasLike ? choice(row.kind, title, (_, other) => other.label === bar.label) : allOf(row.kind), false);
    }
    this.show({ row, bar }, options);
  }

  choose(chosen, standsOut) {
    [this.chosen, this.pieces] = [chosen, piecesOf(chosen)];
    timeline.choice = standsOut ? chosen : null;
  }

  // Goes to the piece that `pick` takes from a choice.
  visit(chosen, pick = longestOf) {
    this.choose(chosen, true);
    const piece = pick(this.pieces);
    if (piece) this.show(piece);
    else this.tell(`This page has no ${chosen.title} with times of their own.`);
    this.bringIntoSight();
  }

  visitRun() {
    this.close();
    timeline.showAll();
    this.bringIntoSight();
  }

  bringIntoSight() {
    if (!byId("timeline").contains(document.activeElement)) this.caller = document.activeElement;
    timeline.canvas.focus({ preventScroll: true });
    byId("timeline").scrollIntoView({ block: "start" });
  }

  show(piece, options) {
    const { row, bar } = piece;
    timeline.select(piece, options);
    this.place = this.pieces.findIndex((it) => it.row === row && it.bar.at === bar.at);
    const facts = Object.entries(factsOf(piece)).filter(([, value]) => value);
    const isKernel = ["kernels", "waiting"].includes(row.kind);
    const merged = this.pieces.some((it) => it.bar.count > 1 && !it.bar.isOpen) ? ", as far as they are the longest of their bars" : "";
    this.fill((isKernel && report.top[bar.label]?.name) || row.look.name(bar.label),
      `Number ${integer(this.place + 1)} of ${integer(this.pieces.length)} ${this.chosen.title}${merged}`,
      facts.map(([title, value]) => element("div", "", element("dt", "hint", title), element("dd", "", value))));
  }

  tell(text) {
    timeline.choice = null;
    timeline.select(null);
    this.fill(text, "", []);
  }

  fill(title, place, facts) {
    byId("whole-name").textContent = printable(title);
    byId("place").textContent = printable(place);
    byId("facts").replaceChildren(...facts);
    ["previous", "next", "slowest"].forEach((id) => (byId(id).hidden = !facts.length));
    byId("panel").hidden = false;
  }

  close() {
    [this.chosen, timeline.choice] = [null, null];
    timeline.select(null);
    byId("panel").hidden = true;
    (this.caller ?? timeline.canvas).focus();
    this.caller = null;
  }
}

let panel = null;
const visit = (chosen, pick) => () => panel.visit(chosen, pick);
const visitStep = ({ number, start_ns: at, duration_ns: took }) => visit(allOf("steps"), (pieces) =>
  pieces[0] && { row: pieces[0].row, bar: decodePiece([at, took, number, 0, 0, 1]) });
const visitPhase = (label) => visit(allOf("phases"), (pieces) => pieces.find((it) => it.bar.label === label));

function visitStraggler(nth) {
  const [{ longest_before: kernel, idle_before_ns: idle, late_ns: late }, process] = [report.collectives.stragglers[nth], data.stragglers[nth]];
  const isOwn = (row) => row.process === process;
  const isIdle = idle > late / 2 || !kernel;
  return visit(isIdle ? choice("idle", "gaps of that rank", isOwn) : callsOf(kernel, " on that rank", isOwn), longestSteady);
}

const visitCollectives = () => panel.visit(kernelsOf("of collectives", (_, __, bar) => data.collective_kernels.includes(bar.label)), longestSteady);

// What a finding leads to.
function visitSubject({ kind, which }) {
  const longestPhase = () => [...report.phases.keys()].filter((it) => report.phases[it].kind === which)
    .sort((a, b) => report.phases[b].steps - report.phases[a].steps)[0];
  const openRow = timeline?.rows.find((row) => row.unfinished.length);
  const actions = {
    unfinished: () => openRow && visit(choice(openRow.kind, "unfinished", (_, bar) => bar.isOpen)),
    phase: () => visitPhase(longestPhase()),
    step: () => report.steps.each[which - 1] && visitStep(report.steps.each[which - 1]),
    kernel: () => visit(callsOf(which), longestSteady),
    copies: () => visit(allOf("copies"), longestSteady),
    idle: () => visit(gapsOf(which), longestSteady),
    "host-call": () => visit(hostCallsOf(which), longestSteady),
    graph: () => visit(kernelsOf(`of graph ${which}`, ({ graph }) => graph === which), longestSteady),
    collectives: () => visitCollectives,
    straggler: () => visitStraggler(0),
  };
  return actions[kind]?.() ?? (() => panel.visitRun());
}

// Makes `contents` a link, if there is a timeline for it to lead to.
function link(contents, action) {
  if (!timeline) return element("span", "", contents);
  const onclick = (event) => {
    event.preventDefault();
    event.stopPropagation();
    action();
  };
  return Object.assign(element("a", "", contents), { href: "#timeline", onclick });
}
