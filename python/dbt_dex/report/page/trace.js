// The path of one column through the project: drawn, and as a list of hops.

const MOST_DRAWN = 150;
const HOPS = { value: "feeds", rows: "decides the rows of", unpack: "is unpacked into", table: "may be read by", reach: "has rows that reach" };
let parsedGraph;

function graph() {
  if (parsedGraph) return parsedGraph;
  const { nodes, edges } = JSON.parse(document.getElementById("graph").textContent);
  const [out, into] = [nodes.map(() => []), nodes.map(() => [])];
  for (const edge of edges) {
    out[edge[0]].push(edge);
    into[edge[2]].push(edge);
  }
  return (parsedGraph = { nodes, out, into, number: new Map(nodes.map(([id], n) => [id, n])) });
}

const same = (one, other) => one?.toLowerCase() === other?.toLowerCase();
const spot = (node, column) => `${node}.${column?.toLowerCase() ?? ""}`;
const isExposure = (node) => graph().nodes[node][0].startsWith("exposure.");

function hopsFrom(node, column) {
  const { out, into } = graph();
  if (column === null) {
    const below = new Set([node]);
    for (const each of below) for (const edge of out[each]) below.add(edge[2]);
    return [...below].filter((each) => each !== node && isExposure(each)).map((each) => [node, null, each, null, "reach"]);
  }
  // An exposure that lists no column may read any.
  const unlisted = ([, , reader, , kind]) => kind === "table" && isExposure(reader) && into[reader].every((edge) => !edge[1]);
  return out[node].filter((edge) => same(edge[1], column) || unlisted(edge)).map((edge) => [node, column, ...edge.slice(2)]);
}

function hopsInto(node, column) {
  return graph().into[node].filter((edge) => edge[4] === "value" && column && same(edge[3], column));
}

// The nearest first. Each stop gets its depth: the longest way to it from the column.
function walk(start, next, far, sign, stops) {
  const [hops, queue, seen] = [[], [start], new Set([spot(...start)])];
  for (const near of queue) {
    for (const hop of next(...near)) {
      const end = hop.slice(far, far + 2);
      hops.push(hop);
      if (!seen.has(spot(...end))) queue.push(end);
      seen.add(spot(...end));
    }
  }
  for (let moved = true, turns = 0; moved && turns < queue.length; turns++) {
    moved = false;
    for (const hop of hops) {
      const [near, end] = [2 - far, far].map((at) => hop.slice(at, at + 2));
      const depth = stops.get(spot(...near)).depth + sign;
      if (sign * depth > sign * (stops.get(spot(...end))?.depth ?? 0)) {
        stops.set(spot(...end), { node: end[0], column: end[1], depth });
        moved = true;
      }
    }
  }
  return hops;
}

function addressOf(node, column) {
  const [id] = graph().nodes[node];
  const parts = [id, ...(column ? [column.toLowerCase()] : [])];
  return document.getElementById(`/node/${id}`) && `#/node/${parts.map(encodeURIComponent).join("/")}`;
}

function named(node, column) {
  const href = addressOf(node, column);
  const text = graph().nodes[node][1] + (column ? `.${column}` : "");
  const name = element(href ? "a" : "span", "", href ? { href } : {});
  name.append(...breakable(text));
  return name;
}

function breakable(text) {
  return text.split(/(?<=[_.])/).flatMap((part) => [part, element("wbr")]);
}

function shape(parent, tag, attributes, text = "") {
  const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) if (value !== null) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function drawPath(figure, stops, hops) {
  const svg = shape(figure, "svg", { class: "path" });
  const layers = Map.groupBy([...stops.values()].sort((a, b) => a.depth - b.depth), (stop) => stop.depth);
  const height = 52 * Math.max(...[...layers.values()].map((layer) => layer.length)) + 12;
  let left = 8;
  for (const layer of layers.values()) {
    const texts = layer.flatMap((stop) => [graph().nodes[stop.node][1], stop.column ?? "all its rows"]);
    const width = 7.3 * Math.max(...texts.map((text) => text.length)) + 16;
    layer.forEach((stop, n) => Object.assign(stop, { x: left, y: (height - 52 * layer.length) / 2 + 52 * n + 6, width }));
    left += width + 44;
  }
  for (const hop of hops) {
    const [from, to] = [0, 2].map((at) => stops.get(spot(hop[at], hop[at + 1])));
    if (!from || !to) continue;
    const [x, y, endX, endY] = [from.x + from.width, from.y + 20, to.x, to.y + 20];
    const curve = `M${x} ${y}C${x + 30} ${y} ${endX - 30} ${endY} ${endX} ${endY}`;
    shape(svg, "path", { class: `hop ${hop[4]}`, d: `${curve}m-6 -4l6 4l-6 4` });
  }
  for (const { node, column, depth, x, y, width } of stops.values()) {
    const kind = depth ? (isExposure(node) ? "exposure" : "") : "start";
    const box = shape(svg, "a", { class: `stop ${kind}`, href: addressOf(node, column) });
    shape(box, "rect", { x, y, width, height: 40, rx: 4 });
    shape(box, "text", { x: x + 8, y: y + 16, "font-weight": "bold" }, graph().nodes[node][1]);
    shape(box, "text", { x: x + 8, y: y + 32 }, column ?? (isExposure(node) ? "exposure" : "all its rows"));
  }
  svg.setAttribute("viewBox", `0 0 ${left - 36} ${height}`);
  movable(figure, svg.querySelector(".start"));
}

// False if the node has no such column.
function trace(holder, id, wanted) {
  const node = graph().number.get(id);
  const known = [...(graph().nodes[node]?.[2] ?? []), ...(graph().into[node] ?? []).map((edge) => edge[3])];
  const column = [...known, ...(graph().out[node] ?? []).map((edge) => edge[1])].find((name) => same(name, wanted));
  if (!column) return false;
  const stops = new Map([[spot(node, column), { node, column, depth: 0 }]]);
  const above = walk([node, column], hopsInto, 0, -1, stops).reverse();
  const below = walk([node, column], hopsFrom, 2, 1, stops);
  const nearest = [...stops].sort(([, a], [, b]) => Math.abs(a.depth) - Math.abs(b.depth));
  const cut = stops.size > MOST_DRAWN ? ` The nearest ${MOST_DRAWN} of ${stops.size} stops are drawn.` : "";
  const figure = element("figure");
  holder.append(element("h3", `The path of ${column}`), element("p", `Solid arrows carry its values. Dotted ones decide rows, or may read it.${cut}`, { className: "quiet" }), figure);
  drawPath(figure, new Map(nearest.slice(0, MOST_DRAWN)), [...above, ...below]);
  const lists = [["Comes from", above, "No column upstream is known to feed it."], ["Goes to", below, "Nothing is known to read it."]];
  for (const [title, hops, none] of lists) {
    const list = element("ol", "", { className: "hops" });
    for (const hop of hops) list.appendChild(element("li")).append(named(hop[0], hop[1]), ` ${HOPS[hop[4]]} `, named(hop[2], hop[3]));
    const part = element("details", "", { open: hops.length <= 12 });
    part.append(element("summary", `${title}: ${hops.length} ${hops.length === 1 ? "hop" : "hops"}`), list);
    holder.append(hops.length ? part : element("p", none));
  }
  return true;
}
