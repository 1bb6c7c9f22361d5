// The chart of step times: one bar a step, or where steps outnumber the pixels the slowest of each group.

function showSteps({ each, count, p50_ns: median, kernels_per_step: length }) {
  const [left, top, height] = [58, 8, 112];
  const canvas = Object.assign(element("canvas"), { tabIndex: 0, role: "img", ariaLabel: "Step times. The arrows choose a step, and Enter shows it." });
  const coverage = each.length < count ? ` Only the first ${integer(each.length)} are drawn.` : "";
  const keys = [["accent", "busy"], ["pale", "idle"], ["alarm", "off the scale"]].flatMap(([colour, words]) => [swatch(`var(--${colour})`), `${words}\u2003`]);
  const chosenText = Object.assign(hint(), { ariaLive: "polite" });
  show("steps", canvas, hint(...keys, `The line is the median. ${counted(length, "kernel")} a step; click one to see it.${coverage}`), chosenText);
  let bars, pitch, chosen = -1;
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
      for (const [ns, colour] of [[step.duration_ns, step.duration_ns > ceiling ? "alarm" : "pale"], [step.busy_ns, step.busy_ns > ceiling ? "alarm" : "accent"]]) {
        context.fillStyle = themeColour(colour);
        context.fillRect(left + at * pitch, y(ns), pitch * 0.85, y(0) - y(ns));
      }
    });
    context.fillStyle = themeColour("text");
    context.fillRect(left, Math.round(y(median)), width, 1);
    if (bars[chosen]) context.fillRect(left + chosen * pitch, top + height + 1, Math.max(pitch * 0.85, 2), 3);
  };
  const describe = (step) => [`Step ${step.number}: ${duration(step.duration_ns)}`, `busy ${duration(step.busy_ns)}, ${counted(step.kernels, "kernel")}`];
  const stepAt = (event) => bars[Math.floor((event.offsetX - left) / pitch)];
  const go = (step) => step && timeline && visitStep(step)();
  canvas.onpointermove = (event) => tooltip(event, stepAt(event) && describe(stepAt(event)));
  canvas.onpointerleave = (event) => tooltip(event, null);
  canvas.onclick = (event) => go(stepAt(event));
  canvas.onkeydown = ({ key }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (key === "Enter") go(bars[chosen] ?? bars[0]);
    if (!by) return;
    chosen = Math.min(Math.max(chosen + by, 0), bars.length - 1);
    chosenText.textContent = describe(bars[chosen]).join(", ");
    draw();
  };
  new ResizeObserver(draw).observe(byId("steps"));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}
