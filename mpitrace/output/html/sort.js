// A click on a heading sorts its table: figures largest first, names from A. Another reverses it.
for (const heading of document.querySelectorAll("th:has(button)")) {
  heading.addEventListener("click", () => {
    const isFigure = heading.classList.contains("figure");
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : isFigure;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

    const compare = (a, b) =>
      isFigure
        ? a.dataset.value - b.dataset.value
        : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const column = heading.cellIndex;
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows];
    rows.sort((a, b) => compare(a.cells[column], b.cells[column]) * (descending ? -1 : 1));
    body.append(...rows);
  });
}
