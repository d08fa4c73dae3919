"use strict";

// Set before the body is parsed, so that thousands of rows are never laid out.
document.documentElement.classList.add("scripted");

document.addEventListener("DOMContentLoaded", () => {
  const list = document.getElementById("case-list");
  if (!list) return;

  const INITIAL_ROW_COUNT = 25;
  const ROW_INCREMENT = 200;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const getElement = (id) => document.getElementById(id);
  const controls = ["search", "status", "scope", "order"].map(getElement);
  const [search, status, scope, order] = controls;
  const rows = [...list.children].map((element, rank) => ({
    element,
    rank,
    status: element.classList[1],
    scopes: element.dataset.scopes.split(" "),
    worseBy: Number(element.dataset.worse),
    name: element.querySelector(".name").textContent,
    location: element.querySelector(".location")?.textContent ?? "",
    text: [element.firstElementChild, ...element.querySelectorAll(".searchable")]
      .map((part) => part.textContent.toLowerCase())
      .join(" "),
  }));
  const comparators = {
    worst: (a, b) => a.rank - b.rank,
    best: (a, b) => a.worseBy - b.worseBy || b.rank - a.rank,
    name: (a, b) => collator.compare(a.name, b.name),
    location: (a, b) => collator.compare(a.location, b.location),
  };
  const getFilterValues = () => controls.map((control) => control.value);
  let limit = INITIAL_ROW_COUNT;

  // The report omits some cases of each status, so their text and slices are unknown.
  const countUnlisted = (isSelected) =>
    [...status.querySelectorAll("[data-unlisted]")]
      .filter((option) => isSelected(option.value))
      .reduce((sum, option) => sum + Number(option.dataset.unlisted), 0);

  function describeCounts(matchCount, excludedCount, unlistedCount) {
    const format = (count) => count.toLocaleString("en");
    const isFiltered = search.value.trim() || scope.value;
    const total = matchCount + (isFiltered ? 0 : unlistedCount);
    const otherCount = excludedCount + (isFiltered ? 0 : countUnlisted(() => true) - unlistedCount);
    const isLowerBound = isFiltered && countUnlisted(() => true) > unlistedCount;
    const listed = isFiltered && unlistedCount ? " listed" : "";
    const range = `${format(list.children.length)} of ${format(total)}`;
    const parts = [total ? `Showing ${range}${listed}` : `No${listed} case matches`];
    if (otherCount) parts.push(`${isLowerBound ? "at least " : ""}${format(otherCount)} more with another status`);
    if (unlistedCount) {
      const omitted = format(unlistedCount) + (isFiltered ? " more, which may match" : " of them");
      parts.push(`this page omits ${omitted} ("evalforge explain" shows any case)`);
    }
    return parts.join("; ");
  }

  function renderRows() {
    const words = search.value.toLowerCase().split(/\s+/);
    const isSelected = (name) =>
      status.value === "changed-only" ? name !== "unchanged" : [name, ""].includes(status.value);
    const isInScope = (row) => !scope.value || row.scopes.includes(scope.value);
    const candidates = rows.filter((row) => isInScope(row) && words.every((word) => row.text.includes(word)));
    const matches = candidates.filter((row) => isSelected(row.status)).sort(comparators[order.value]);
    list.replaceChildren(...matches.slice(0, limit).map((row) => row.element));
    getElement("count").textContent = describeCounts(
      matches.length,
      candidates.length - matches.length,
      countUnlisted(isSelected),
    );
    getElement("more").hidden = matches.length <= limit;
  }

  // Each history entry stores its filter values, so Back restores the controls and the list.
  function applyFilters(values = getFilterValues()) {
    controls.forEach((control, index) => (control.value = values[index]));
    history.replaceState(values, "");
    limit = INITIAL_ROW_COUNT;
    renderRows();
  }
  const restoreFilters = () => applyFilters(history.state ?? undefined);

  // A search covers the unchanged cases too, which the default status filter hides.
  search.addEventListener("input", () => status.value === "changed-only" && (status.value = ""));
  for (const control of controls) control.addEventListener("input", () => applyFilters());
  for (const event of ["popstate", "pageshow"]) window.addEventListener(event, restoreFilters);
  for (const link of document.querySelectorAll("a[data-scope]")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      history.pushState(null, "", link.hash);
      applyFilters(["", "", link.dataset.scope, order.value]);
      scope.focus({ preventScroll: true });
      getElement("cases").scrollIntoView();
    });
  }
  getElement("more").addEventListener("click", () => {
    const firstNewIndex = limit;
    limit += ROW_INCREMENT;
    renderRows();
    // The button has moved or is hidden, so the keyboard continues from the new rows.
    list.children[firstNewIndex].firstElementChild.focus();
  });
  restoreFilters();
  list.classList.add("paged");
});
