"use strict";
// Adds sorting, search and "show all" to each table. Without scripts every row simply shows.

const PREVIEW_ROW_COUNT = 12;
const collator = new Intl.Collator("en", { numeric: true });

// NFKC turns no-break spaces into spaces.
const normaliseText = (text) => text.normalize("NFKC").toLowerCase();

function createElement(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function sortRows(rows, column, numeric, direction) {
  const keyed = rows.map((row) => [row.cells[column].textContent, row]);
  const parseNumber = (text) => parseFloat(text.replaceAll(",", ""));
  keyed.sort(([a], [b]) => {
    if (!a || !b) return !a - !b; // empty cells go last either way
    return direction * (numeric ? parseNumber(a) - parseNumber(b) : collator.compare(a, b));
  });
  return keyed.map(([, row]) => row);
}

function addTableControls(container) {
  const table = container.querySelector("table");
  let rows = [...table.tBodies[0].rows];
  let showAll = rows.length <= PREVIEW_ROW_COUNT + 3;
  const getRowText = (row) =>
    normaliseText([...row.cells].map((cell) => cell.textContent).join("\n"));
  const texts = new Map(rows.map((row) => [row, getRowText(row)]));
  const search = createElement("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search",
  });
  const status = createElement("span");
  const toggle = createElement("button", { hidden: showAll });
  const footer = createElement("footer");

  function updateRows() {
    const query = normaliseText(search.value.trim());
    const matching = rows.filter((row) => texts.get(row).includes(query));
    const shown = showAll ? matching : matching.slice(0, PREVIEW_ROW_COUNT);
    table.tBodies[0].replaceChildren(...shown);
    const partial = shown.length < rows.length;
    const count = `${shown.length} of ${matching.length.toLocaleString("en")}`;
    status.textContent = partial ? `${count} ${query ? "matching rows" : "rows"}. ` : "";
    toggle.textContent = showAll ? "Show fewer" : "Show all";
    toggle.hidden = matching.length <= PREVIEW_ROW_COUNT || rows.length <= PREVIEW_ROW_COUNT + 3;
  }

  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const numeric = heading.classList.contains("number");
    const button = createElement("button", { textContent: heading.textContent, title: "Sort" });
    button.onclick = () => {
      const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = descending ? "descending" : "ascending";
      rows = sortRows(rows, column, numeric, descending ? -1 : 1);
      updateRows();
    };
    heading.replaceChildren(button);
  });
  search.oninput = updateRows;
  toggle.onclick = () => {
    showAll = !showAll;
    updateRows();
  };
  addEventListener("beforeprint", () => table.tBodies[0].replaceChildren(...rows));
  addEventListener("afterprint", updateRows);

  if (rows.length > 3) container.querySelector("header").append(search);
  footer.append(status, toggle);
  container.append(footer);
  updateRows();
}

document.querySelectorAll(".table").forEach(addTableControls);
