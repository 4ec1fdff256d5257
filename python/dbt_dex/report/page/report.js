"use strict";

const main = document.querySelector("main");
const graph = JSON.parse(document.getElementById("graph").textContent);
const all = (selector, root = main) => [...root.querySelectorAll(selector)];
const address = (link) => decodeURIComponent(link.getAttribute("href") ?? link.href.baseVal);

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function matches(item, query) {
  const text = item.textContent.toLowerCase();
  return query.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function filterFindings() {
  const [search, level, rule] = all("#search, #level, #rule").map((field) => field.value);
  const items = all(".findings li");
  for (const item of items) {
    item.hidden =
      !matches(item, search) ||
      !["", item.dataset.level].includes(level) ||
      !["", item.dataset.rule].includes(rule);
  }
  const shown = items.filter((item) => !item.hidden).length;
  main.querySelector("#count").textContent = `${shown} of ${items.length}`;
}

async function draw(figure) {
  const bytes = Uint8Array.from(atob(figure.dataset.svg), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  figure.lastChild.innerHTML = await new Response(stream).text();
  const [button, pane] = figure.children;
  button.hidden = pane.scrollWidth <= pane.clientWidth && pane.scrollHeight <= pane.clientHeight;
  button.onclick = () => {
    button.textContent = figure.classList.toggle("fit") ? "Actual size" : "See it whole";
  };
}

// Every column that a column's values come from or go to, the nearest first.
function reachable(node, column, upstream) {
  const key = (index, name) => `${index}.${name.toLowerCase()}`;
  const steps = new Map();
  for (const edge of graph.edges) {
    const ends = [edge.slice(0, 2), edge.slice(2)];
    const [near, far] = upstream ? ends.reverse() : ends;
    if (!steps.has(key(...near))) steps.set(key(...near), []);
    steps.get(key(...near)).push(far);
  }
  const start = [graph.nodes.findIndex(([id]) => id === node), column];
  const found = new Map([[key(...start), start]]);
  for (const near of found.keys()) {
    for (const far of steps.get(near) ?? []) found.set(key(...far), far);
  }
  return [...found.values()].slice(1);
}

function traceLine(node, column, upstream) {
  const line = element("p", "");
  const links = reachable(node, column, upstream).map(([index, name]) => {
    const [id, label] = graph.nodes[index];
    const link = element("a", `${label}.${name}`);
    if (document.getElementById(`/node/${id}`)) {
      link.href = `#/node/${encodeURIComponent(id)}/${encodeURIComponent(name.toLowerCase())}`;
    }
    return link;
  });
  const lead = element("b", `${column} ${upstream ? "comes from" : "feeds"}: `);
  line.append(lead, ...(links.length ? links : ["no known column"]));
  return line;
}

function trace(node, column) {
  const lines = [true, false].map((upstream) => traceLine(node, column, upstream));
  main.querySelector("#trace").replaceChildren(...lines);
  const figure = main.querySelector("figure");
  const cell = figure && all("a", figure).find((a) => address(a) === `#/node/${node}/${column}`);
  if (cell) {
    const port = cell.parentNode.id.replace("a_", "");
    figure.classList.add("traced");
    for (const each of [cell, ...all(`.edge.${port}`, figure)]) each.classList.add("chosen");
    cell.scrollIntoView({ block: "center", inline: "nearest" });
  }
  main.querySelector("#lineage").scrollIntoView();
}

async function show() {
  const hash = location.hash;
  const [, view = "", node, column] = hash.split("/").map(decodeURIComponent);
  const id = node ? `/node/${node}` : `/${view}`;
  const page = document.getElementById(id) ?? document.getElementById("/");
  main.replaceChildren(page.content.cloneNode(true));
  for (const link of all("nav a", document)) {
    link.ariaCurrent = address(link) === `#${page.id}` ? "page" : null;
  }
  scrollTo(0, 0);
  if (page.id === "/findings") filterFindings();
  await Promise.all(all("figure").map(draw));
  if (column && page.id === id && hash === location.hash) trace(node, column);
}

main.addEventListener("input", filterFindings);
document.getElementById("find-node").addEventListener("input", ({ target }) => {
  for (const link of all("#nodes a", document)) link.hidden = !matches(link, target.value);
});
addEventListener("hashchange", show);
show();
