// A table that sorts by any column, opens a row's details, and is drawn a page at a time.

const collator = new Intl.Collator("en", { numeric: true });

class Table {
  // A column has `head`, `kind` (its class), `cell(row)` and `key(row)`; `rising` makes the first click sort upwards.
  // The first column is the row's name. On a narrow screen the others wrap, `cells` to a line.
  constructor(place, { id, rows, columns, cells, detail, page = 100 }) {
    Object.assign(this, { id, rows, columns, detail, page, wanted: () => true });
    this.heads = columns.map((column, index) => {
      const head = element("th", { class: column.kind ?? "", scope: "col" }, element("button", {}, column.head));
      head.onclick = () => this.sortBy(index);
      return head;
    });
    this.body = element("tbody");
    this.more = element("button", { id: `${id}-more` }, "Show more");
    this.more.onclick = () => this.drawMore();
    this.status = element("span", { class: "quiet", "aria-live": "polite" });
    const head = element("thead", {}, element("tr", {}, this.heads));
    const table = element("table", { id, class: "rows", style: `--cells: ${cells}` }, head, this.body);
    place.append(element("div", { class: "wide" }, table), element("p", {}, this.more, " ", this.status));
  }

  // A second click reverses the order, and a third restores the first one.
  sortBy(index) {
    const first = this.columns[index].rising ? 1 : -1;
    const [column, sign] = view[this.id] ?? [];
    remember({ [this.id]: column !== index ? [index, first] : sign === first ? [index, -first] : null });
    this.draw();
  }

  filter(wanted) {
    this.wanted = wanted;
    this.draw();
  }

  draw() {
    const [column, sign] = view[this.id] ?? [];
    this.heads.forEach((head, index) => {
      head.setAttribute("aria-sort", index !== column ? "none" : sign > 0 ? "ascending" : "descending");
    });
    this.matching = this.rows.filter(this.wanted);
    const key = this.columns[column]?.key;
    if (key) this.matching.sort((a, b) => compareKeys(key(a), key(b), sign));
    this.drawn = 0;
    this.body.replaceChildren();
    this.drawMore();
  }

  drawMore() {
    const total = this.matching.length;
    const rows = this.matching.slice(this.drawn, this.drawn + Math.max(this.page, this.drawn));
    this.body.append(...rows.map((row) => this.tableRow(row)));
    this.drawn += rows.length;
    this.more.hidden = this.drawn === total;
    this.status.textContent = total ? `Showing ${this.drawn} of ${total.toLocaleString("en")}.` : "Nothing matches.";
  }

  tableRow(row) {
    const cells = this.columns.map((column) => element("td", { class: column.kind ?? "", "data-head": column.head }, column.cell(row)));
    const line = element("tr", { class: "case", tabindex: 0, "aria-expanded": false }, cells);
    line.onclick = (event) => {
      if (event.target.closest("a[href]")) return;
      const open = line.getAttribute("aria-expanded") === "true";
      line.setAttribute("aria-expanded", !open);
      if (open) line.nextSibling.remove();
      else line.after(element("tr", { class: "detail" }, element("td", { colspan: cells.length }, this.detail(row))));
    };
    line.onkeydown = (event) => event.key === "Enter" && event.target === line && line.click();
    return line;
  }
}

// Rows without a value come last in either direction.
function compareKeys(a, b, sign) {
  if (a == null || b == null) return (a == null) - (b == null);
  return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
}
