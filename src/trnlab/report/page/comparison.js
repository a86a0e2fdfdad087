// A comparison: every case in a table, and the lines of the largest changes.

const TONES = { slower: "regressed", faster: "improved", "not compared": "warning" };
const toneOf = (row) => TONES[row.kind] ?? "unchanged";
const arrows = (text) => text.replaceAll(" -> ", " → ");

// It grows to the right of its middle for more time, and to the left for less.
function swing(share) {
  const bar = element("span", { class: share > 0 ? "regressed" : "improved" });
  bar.style.width = `${50 * Math.abs(share)}%`;
  bar.style[share > 0 ? "left" : "right"] = "50%";
  return element("span", { class: "swing" }, share ? bar : null);
}

function lineTable(row) {
  const largest = Math.abs(row.lines[0].us) || 1;
  const lines = row.lines.map((line) => {
    const times = line.a && line.b ? `${line.a} → ${line.b}` : line.a || line.b;
    const statements = line.was ? [["A ", line.was], ["B ", line.text]] : [["", line.text || line.op]];
    return element(
      "tr",
      {},
      element("td", { class: `shift ${line.us > 0 ? "regressed" : "improved"}` }, `${line.change} µs`, swing(line.us / largest)),
      element(
        "td",
        {},
        statements.map(([side, text]) => element("div", {}, element("span", { class: "quiet small" }, side), element("code", {}, text))),
        element("div", { class: "quiet small" }, arrows([line.place, `${times} µs`, line.what].filter(Boolean).join(" · "))),
      ),
    );
  });
  const table = element("div", { class: "lines" }, element("table", {}, lines));
  return element("div", {}, element("h4", {}, row.linesTitle), table, element("p", { class: "quiet small" }, row.moreLines));
}

function details(row) {
  const facts = row.facts.map((fact) => element("span", { class: "fact" }, arrows(fact)));
  const isSame = !row.lines.length && !row.remarks.length;
  return [
    [...row.remarks, ...(isSame ? ["No line's time or work differs."] : [])].map((text) => element("p", {}, text)),
    element("p", { class: "quiet small" }, facts),
    element(
      "div",
      { class: "columns" },
      row.lines.length && lineTable(row),
      row.timelines && element("div", {}, element("h4", {}, "Estimated timelines"), timelineCharts(row.timelines)),
    ),
  ];
}

function setUpTable() {
  const logOf = (row) => (row.values.length ? Math.log(row.values[1] / row.values[0]) : 0);
  const largest = data.cases.reduce((most, row) => Math.max(most, Math.abs(logOf(row))), 0.1);
  const columns = [
    { head: "Case", rising: true, cell: (row) => caseName(arrows(row.name)), key: (row) => row.name },
    { head: "B is", rising: true, cell: (row) => element("span", { class: `badge ${toneOf(row)}` }, row.kind), key: (row) => row.kind },
    { head: "LNC", kind: "number", rising: true, cell: (row) => String(row.lnc), key: (row) => row.lnc },
    ...data.times.map((head, index) => ({
      head,
      kind: "number",
      cell: (row) => [row.figures[index], index === 2 && swing(logOf(row) / largest)],
      key: (row) => row.values[index],
    })),
    { head: "bound by", kind: "group number", rising: true, cell: (row) => arrows(row.bound), key: (row) => row.bound },
  ];
  const table = new Table(byId("cases"), { id: "changes", rows: data.cases, columns, cells: columns.length - 2, detail: details });
  const filter = () => table.filter((row) => row.name.toLowerCase().includes(view.search.toLowerCase()) && [row.kind, ""].includes(view.kind));
  bindControl(byId("search"), filter);
  bindControl(byId("kind"), filter);
  filter();
}

setUpTable();
for (const row of data.cases.filter((each) => each.isDetailed)) {
  const [a, b, change, clock] = row.figures;
  const title = element("h3", {}, caseName(arrows(row.name)), " ", element("span", { class: "quiet" }, `LNC ${row.lnc}`));
  const amount = change && element("p", {}, element("strong", { class: "amount" }, change), ` ${clock}, ${a} → ${b} µs`);
  byId("lines").append(element("article", { class: `card ${toneOf(row)}` }, title, amount, details(row)));
  byId("lines").hidden = false;
}
fillNavigation();
