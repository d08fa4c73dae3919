"use strict";

document.documentElement.classList.add("scripted");

document.addEventListener("DOMContentLoaded", () => {
  const getElement = (id) => document.getElementById(id);
  const list = getElement("grid-rows");
  if (!list) return;

  const INITIAL_ROW_COUNT = 50;
  const ROW_INCREMENT = 200;
  const RECENT_RUN_COUNT = 3;
  const MIN_FLIP = 0.2; // A fraction of the range, as in `evalforge cases`.
  const [HEIGHT, MIN_BAR_HEIGHT] = [20, 2];
  const [search, metric, order] = ["search", "metric", "order"].map(getElement);
  const templates = document.querySelectorAll("template.scores");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const comparators = {
    worsened: (a, b) => b.worsening - a.worsening,
    latest: (a, b) => b.latestLoss - a.latestLoss || b.meanLoss - a.meanLoss,
    mean: (a, b) => b.meanLoss - a.meanLoss,
    flips: (a, b) => b.flipCount - a.flipCount,
    name: (a, b) => collator.compare(a.label, b.label),
  };
  const computeMean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const formatScore = (score) => (Number.isFinite(score) ? String(Number(score.toPrecision(3))) : "-");
  const grids = [];
  let limit = INITIAL_ROW_COUNT;

  // A loss is the distance from the best score, as a fraction of the range.
  function parseGrid({ content, dataset }) {
    const [best, worst] = [dataset.best, dataset.worst].map(Number);
    const computeLoss = (score) => Math.min(Math.max((score - best) / (worst - best) || 0, 0), 1);
    const rows = [...content.children].map(({ textContent: label, value }) => {
      const scores = value.split(",").map((text) => (text ? Number(text) : null));
      const present = scores.filter((score) => score !== null);
      const losses = present.map(computeLoss);
      const recentCount = Math.min(RECENT_RUN_COUNT, Math.ceil(losses.length / 2));
      return {
        label,
        scores,
        text: label.toLowerCase(),
        latest: scores.at(-1),
        mean: computeMean(present),
        latestLoss: losses.at(-1) ?? 0,
        meanLoss: computeMean(losses) || 0,
        worsening: computeMean(losses.slice(-recentCount)) - computeMean(losses.slice(0, -recentCount)) || 0,
        flipCount: losses.filter((loss, index) => Math.abs(loss - losses[index - 1]) > MIN_FLIP + 1e-9).length,
      };
    });
    const changes = dataset.changes.split(",").filter(Boolean);
    return { rows, computeLoss, changes, isNeutral: dataset.direction === "neutral" };
  }

  function createRow(row, grid) {
    const element = getElement("row").content.firstElementChild.cloneNode(true);
    const [label, svg, ...figures] = element.firstElementChild.children;
    label.textContent = row.label;
    [formatScore(row.latest), formatScore(row.mean), row.flipCount].forEach(
      (text, index) => (figures[index].textContent = text),
    );
    const paths = ["", "", grid.changes.map((run) => `M${run - 0.1},0v${HEIGHT}`).join("")];
    row.scores.forEach((score, run) => {
      if (score === null) return;
      const loss = grid.computeLoss(score);
      const height = MIN_BAR_HEIGHT + loss * (HEIGHT - MIN_BAR_HEIGHT);
      paths[loss > MIN_FLIP ? 1 : 0] += `M${run},${HEIGHT}h.8v${-height.toFixed(1)}h-.8z`;
    });
    paths.forEach((path, index) => svg.children[index].setAttribute("d", path));
    element.addEventListener("toggle", () => listScores(row, element.lastElementChild), { once: true });
    return element;
  }

  function listScores(row, target) {
    const items = [...getElement("runs").content.cloneNode(true).children];
    items.forEach((item, run) => {
      item.appendChild(document.createElement("b")).textContent = row.scores[run] ?? "no score";
    });
    target.append(...items.reverse());
  }

  function renderRows() {
    const grid = (grids[metric.selectedIndex] ??= parseGrid(templates[metric.selectedIndex]));
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = grid.rows.filter((row) => words.every((word) => row.text.includes(word)));
    const visible = matches.sort(comparators[order.value]).slice(0, limit);
    list.replaceChildren(...visible.map((row) => (row.element ??= createRow(row, grid))));
    getElement("grid").classList.toggle("is-neutral", grid.isNeutral);
    getElement("grid-legend").textContent =
      `A taller bar is a ${grid.isNeutral ? "higher" : "worse"} score, and a gap is a run without one. ` +
      (grid.changes.length ? "A dashed line starts a change. " : "") +
      "Open a case for its scores.";
    const [visibleCount, total] = [visible, matches].map((rows) => rows.length.toLocaleString("en"));
    getElement("count").textContent = matches.length ? `Showing ${visibleCount} of ${total}` : "No case matches";
    getElement("more").hidden = matches.length <= limit;
  }

  function applyFilters() {
    limit = INITIAL_ROW_COUNT;
    renderRows();
  }

  for (const control of [search, metric, order]) control.addEventListener("input", applyFilters);
  // The browser restores the controls' values after DOMContentLoaded.
  window.addEventListener("pageshow", renderRows);
  getElement("more").addEventListener("click", () => {
    const firstNewIndex = limit;
    limit += ROW_INCREMENT;
    renderRows();
    list.children[firstNewIndex].firstElementChild.focus();
  });
  renderRows();
});
