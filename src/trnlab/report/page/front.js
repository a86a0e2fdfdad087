// Puts the front page together. Ages count to the moment of reading, since the page may have been stored for days.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function age(since) {
  const seconds = Date.now() / 1000 - since;
  const [noun, length] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return noun ? counted(Math.floor(seconds / length), noun) : "under a minute";
}

function setUpRegressions() {
  const details = document.querySelectorAll("template.details");
  const quiet = (text) => text && element("span", { class: "quiet" }, ` ${text}`);
  const since = ({ origin, branch, worse }) => [element("code", {}, origin), quiet(branch && `on ${clip(branch, 40)}`), quiet(worse && `worse at ${worse}`)];
  const columns = [
    { head: "Case", rising: true, cell: (row) => [caseName(row.id), quiet(`LNC\u00a0${row.lnc}`)], key: (row) => `${row.id} ${row.lnc}` },
    { head: "Change", kind: "wraps", cell: (row) => [element("span", { class: "badge" }, row.change[1]), quiet(row.metric)], key: (row) => row.change[0] },
    { head: "Age", cell: (row) => element("time", { title: when(row.opened) }, age(row.opened)), key: (row) => -row.opened },
    { head: "Since", kind: "wraps", rising: true, cell: since, key: (row) => row.origin },
    { head: "Run on", rising: true, cell: (row) => row.setup, key: (row) => row.setup },
    { head: "Seen in", cell: (row) => counted(row.sweeps, "sweep"), key: (row) => row.sweeps },
  ];
  const rows = data.open.map((row, index) => ({ ...row, index }));
  const search = element("input", { id: "search", type: "search", placeholder: "Filter by case or commit", "aria-label": "Filter", autocomplete: "off" });
  byId("open").append(element("p", { class: "controls" }, search));
  const detail = (row) => withoutDeadLinks(element("div", {}, details[row.index].content.cloneNode(true)));
  const table = new Table(byId("open"), { id: "table", rows, columns, cells: 2, detail, page: 15 });
  const filter = () => table.filter((row) => `${row.id} ${row.origin} ${row.worse} ${row.branch}`.toLowerCase().includes(view.search.toLowerCase()));
  bindControl(search, filter);
  filter();
}

// MLflow shows the page in a frame that can open no other.
function withoutDeadLinks(node) {
  if (window.top !== window) node.querySelectorAll("a.outside").forEach((link) => link.remove());
  return node;
}

function trendChart({ suite, setup, method, clock, lines }, alike) {
  const shown = distinct(lines.flatMap(({ points }) => points.map(([commit]) => commit))).sort((a, b) => a - b);
  const position = ([commit, percent]) => [shown.indexOf(commit), percent];
  const moves = lines.flatMap(({ points }) => points.slice(1).map((point, index) => [position(point)[0], Math.abs(point[1] - points[index][1])]));
  const largest = moves.filter(([, size]) => size >= 1).sort((a, b) => b[1] - a[1]).map(([index]) => index);
  const x = namedAxis(shown.map((commit) => data.commits[commit].place), largest);
  const y = linearAxis([-1, 1, ...lines.flatMap(({ points }) => points.map(([, percent]) => percent))], { format: "+0,0.[0]" });
  const title = `${clip(suite, 80)}: ${clock} on ${setup}${alike > 1 ? ` (${method})` : ""}, change in %`;
  const chart = new Chart({ title, x, y, height: 180 });
  const hint = (lnc) => ([commit, , text, cases, regressed, failed]) => {
    const { place, subject, time } = data.commits[commit];
    const trouble = [regressed && `${regressed} regressed`, failed && `${failed} failed`].filter(Boolean);
    return `${place} ${clip(subject, 100)}\n${when(time)}\nLNC ${lnc}: ${[`${text} over ${counted(cases, "case")}`, ...trouble].join(", ")}`;
  };
  for (const { lnc, points } of lines) {
    chart.line(points.map(position), { tone: lncTone(lnc), dashed: lnc > 1, label: `LNC ${lnc}, now ${points.at(-1)[2]}` });
    chart.dots(points.map(position), { tone: lncTone(lnc), size: points.length > 50 ? 2 : 5, hints: points.map(hint(lnc)) });
  }
  const troubled = lines.flatMap(({ points }) => points.filter(([, , , , regressed, failed]) => regressed || failed));
  chart.dots(troubled.map(position), { tone: "bad", shape: "ring", size: shown.length > 50 ? 6 : 11, label: "a case regressed or failed" });
  return chart.node;
}

for (const time of document.querySelectorAll("time[data-since]")) {
  const { since, prefix = "", suffix = "" } = time.dataset;
  Object.assign(time, { title: when(since), textContent: prefix + age(since) + suffix });
}
if (data.open.length) setUpRegressions();
for (const trends of groupBy(data.trends, ({ suite, setup, clock }) => JSON.stringify([suite, setup, clock])).values()) {
  byId("trends").querySelector(".tiles").append(...trends.map((trend) => trendChart(trend, trends.length)));
}
withoutDeadLinks(document);
fillNavigation();
