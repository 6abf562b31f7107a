const field = (id) => document.getElementById(id);
const body = field("segments").tBodies[0];
const rows = [...body.rows];
const order = new Intl.Collator(undefined, { numeric: true });

function filter() {
  const text = field("find").value.toLowerCase();
  for (const row of rows) {
    row.hidden =
      Number(row.dataset.risk) < Number(field("least").value) ||
      !["", row.cells[1].textContent].includes(field("pair").value) ||
      (field("flagged").checked && !("flagged" in row.dataset)) ||
      ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(text));
  }
  field("count").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} segments`;
}

const heads = [...field("segments").tHead.rows[0].cells];
heads.forEach((head, column) =>
  head.addEventListener("click", () => {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    heads.forEach((other) => other.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const byText = (a, b) => order.compare(a.cells[column].textContent, b.cells[column].textContent);
    rows.sort((a, b) => sign * (head.textContent === "risk" ? a.dataset.risk - b.dataset.risk : byText(a, b)));
    rows.forEach((row) => body.append(row));
  }),
);
field("filters").addEventListener("input", filter);
filter();
