// Why a job is stuck: the explanation, and the wait-for graph from left to right.

// The heights follow from the longest text.
const NODE = { width: 200, height: 0, columnPitch: 240, rowPitch: 0 };

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([key, value]) => node.setAttribute(key, value));
  node.append(...children);
  return node;
}

// Gives each node a column right of all that wait for it. Only an edge that closes a cycle leads back.
function layOut(nodes, edges) {
  const awaited = nodes.map((_, node) => edges.filter(([from]) => from === node).map(([, to]) => to));
  const [seen, finished, rows] = [new Set(), [], []];
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    awaited[node].forEach(visit);
    finished.unshift(node);
  };
  const isAwaited = new Set(edges.map(([, to]) => to));
  [...nodes.keys()].sort((a, b) => isAwaited.has(a) - isAwaited.has(b)).forEach(visit);
  const columns = nodes.map(() => 0);
  finished.forEach((node, place) => {
    for (const next of awaited[node].filter((next) => finished.indexOf(next) > place)) {
      columns[next] = Math.max(columns[next], columns[node] + 1);
    }
  });
  const places = [];
  for (const node of seen) {
    const row = (rows[columns[node]] = (rows[columns[node]] ?? -1) + 1);
    places[node] = { x: 2 + columns[node] * NODE.columnPitch, y: 2 + row * NODE.rowPitch };
  }
  return places;
}

function edgePath(from, to) {
  if (to.x > from.x) {
    const [x, y, endY] = [from.x + NODE.width, from.y + NODE.height / 2, to.y + NODE.height / 2];
    return `M${x},${y} C${x + 24},${y} ${to.x - 30},${endY} ${to.x - 2},${endY}`;
  }
  const [x, endX] = [from.x + NODE.width * 0.6, to.x + NODE.width * 0.4];
  const below = Math.max(from.y, to.y) + NODE.height + 20;
  return `M${x},${from.y + NODE.height} V${below} H${endX} V${to.y + NODE.height + 2}`;
}

// What a node's label leaves out. That of work in a queue names its stream already.
function nodeDetails({ label, call, stream, graph }) {
  const lacksStream = stream !== null && !label.endsWith(`(stream ${stream})`);
  return [call, lacksStream && `stream ${stream}`, graph].filter(Boolean).join(", ");
}

function waitGraph({ nodes, edges }) {
  const texts = nodes.map((node) => element("div", node.is_cause ? "node culprit" : "node", node.label, element("span", "hint", nodeDetails(node))));
  const ruler = styled(element("div", "", ...texts), { width: `${NODE.width}px` });
  document.body.append(ruler);
  NODE.height = Math.max(...texts.map((it) => it.offsetHeight)) + 16;
  NODE.rowPitch = NODE.height + 28;
  ruler.remove();
  const places = layOut(nodes, edges);
  const tip = svgElement("path", { d: "M0,0 L7,3.5 L0,7 z", fill: "context-stroke" });
  const arrow = svgElement("marker", {
    id: "arrow", markerUnits: "userSpaceOnUse", markerWidth: 7, markerHeight: 7, refX: 6, refY: 3.5, orient: "auto",
  }, tip);
  const lines = edges.map(([from, to]) => svgElement("path", {
    class: nodes[from].is_cause && nodes[to].is_cause ? "edge culprit" : "edge",
    d: edgePath(places[from], places[to]),
    "marker-end": "url(#arrow)",
  }));
  const boxes = texts.map((text, at) => svgElement("foreignObject", { ...places[at], width: NODE.width, height: NODE.height }, text));
  const width = Math.max(...places.map(({ x }) => x)) + NODE.width + 2;
  const height = Math.max(...places.map(({ y }) => y)) + NODE.rowPitch;
  const graph = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, "aria-label": "Wait-for graph" }, arrow, ...lines, ...boxes);
  // It shrinks a little to fit, and scrolls beyond that.
  styled(graph, { maxWidth: `${width}px`, minWidth: `${width * 0.75}px` });
  return element("div", "scroll", graph);
}

function showStuck(stuck) {
  byId("stuck").firstElementChild.textContent = printable(stuck.headline);
  const hidden = stuck.hidden_nodes ? ` ${counted(stuck.hidden_nodes, "node")} more are left out; see hsatap explain.` : "";
  const legend = hint(`An arrow leads from what waits to what it waits for. Red is the cause.${hidden}`);
  show("stuck", ...(stuck.nodes.length ? [waitGraph(stuck), legend] : []));
  for (const { summary, details } of stuck.findings) {
    if (summary !== stuck.headline) show("stuck", element("p", "", element("b", "", summary)));
    show("stuck", element("p", "evidence", ...details.map((line) => element("span", "", line))));
  }
}
