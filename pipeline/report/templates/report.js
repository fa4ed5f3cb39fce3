const TURNS_AT_ONCE = 300;
const [errors, task, search, context, cell, list, more] = [
  "errors",
  "task",
  "search",
  "context",
  "cell",
  "dialogue-list",
  "more",
].map(byId);
const UNFILTERED = { errors: false, task: "", search: "", context: true, cell: "" };
let filters = UNFILTERED;
let waiting = [];

/** The matrix's button for the chosen cell, if there is one. */
function chosenCell() {
  return filters.cell ? document.querySelector(`[data-cell="${filters.cell}"]`) : null;
}

function isFiltered() {
  return Boolean(filters.errors || filters.cell || filters.search.trim());
}

/** A turn is its id, speaker and text, and then for each task its answer, another label, a verdict and its cells. */
function isFound(turn, sought) {
  const answers = turn.slice(3);
  const [ofTask, place] = filters.cell.split(":");
  if (filters.cell && !answers[ofTask].slice(3).includes(place)) return false;
  const asked = filters.task ? [answers[filters.task]] : answers;
  if (filters.errors && !asked.some(([, , verdict]) => verdict === "wrong")) return false;
  if (!sought) return true;
  turn.searched ??= [...turn.slice(0, 3), ...answers.flatMap((answer) => answer.slice(0, 2))].map(plain).join("\n");
  return turn.searched.includes(sought);
}

function applyFilters() {
  const sought = plain(filters.search.trim());
  waiting = data.dialogues
    .map((dialogue) => ({ ...dialogue, found: new Set(dialogue.turns.filter((turn) => isFound(turn, sought))) }))
    .filter(({ found }) => found.size);
  const count = waiting.reduce((sum, { found }) => sum + found.size, 0);
  const inMatrix = Number(chosenCell()?.textContent);
  byId("found").value = `${counted(count)} ${count === 1 ? "utterance" : "utterances"}` +
    (inMatrix > count ? `, of the cell's ${counted(inMatrix)}` : "");
  cell.hidden = !filters.cell;
  cell.textContent = `${chosenCell()?.title} ✕`;
  list.replaceChildren(more);
  showMore();
  list.scrollTop = 0;
  const first = list.querySelector(".found");
  if (first) {
    list.scrollTop = first.getBoundingClientRect().bottom - list.getBoundingClientRect().top - list.clientHeight / 2;
  }
}

function showMore(turns = TURNS_AT_ONCE) {
  while (waiting.length && turns > 0) {
    const section = drawnDialogue(waiting.shift());
    turns -= section.querySelectorAll("tr").length;
    more.before(section);
  }
  more.hidden = !waiting.length;
}

function drawnDialogue({ name, turns, more, found }) {
  const rows = turns.filter((turn) => filters.context || found.has(turn)).map((turn) => {
    const [id, speaker, text, ...answers] = turn;
    return element(
      "tr",
      { className: !isFiltered() ? "" : found.has(turn) ? "found" : "context" },
      element("th", {}, speaker, element("small", {}, id)),
      element("td", { dir: "auto" }, text),
      ...answers.map(([answer, label, verdict]) =>
        element("td", { className: verdict }, answer, label && element("small", {}, `is ${label}`))
      ),
    );
  });
  const names = data.tasks.map((name) => element("td", { className: "faint" }, name));
  return element(
    "section",
    { className: "dialogue" },
    element("h3", {}, `${name} `, more && element("small", {}, `without its last ${counted(more)} turns`)),
    element(
      "table",
      {},
      names.length > 1 && element("thead", {}, element("tr", {}, element("th"), element("td"), ...names)),
      element("tbody", {}, ...rows),
    ),
  );
}

/** The filters are kept in the history, so that Back and a reload show what the controls say. */
function show(wanted) {
  // After a reload, the history may name a cell or a task of the run before.
  const hasCell = document.querySelector(`[data-cell="${wanted.cell}"]`);
  filters = { ...wanted, cell: hasCell ? wanted.cell : "", task: wanted.task < data.tasks.length ? wanted.task : "" };
  task.disabled = !filters.errors;
  [errors.checked, context.checked, task.value] = [filters.errors, filters.context, filters.task];
  if (search.value !== filters.search) search.value = filters.search;
  history.replaceState(filters, "");
  applyFilters();
}

byId("filters").addEventListener("input", () => {
  show({ ...filters, errors: errors.checked, task: task.value, search: search.value, context: context.checked });
});
byId("filters").addEventListener("submit", (event) => event.preventDefault());
cell.addEventListener("click", () => {
  show({ ...filters, cell: "" });
  search.focus();
});
for (const button of document.querySelectorAll("[data-cell]")) {
  button.addEventListener("click", () => {
    history.pushState(null, "", "#dialogues");
    show({ ...UNFILTERED, context: filters.context, cell: button.dataset.cell });
    byId("dialogues").focus({ preventScroll: true });
    byId("dialogues").scrollIntoView();
  });
}
offerMore(more, showMore, list);
addEventListener("beforeprint", () => showMore(Infinity));
addEventListener("popstate", () => {
  if (history.state && JSON.stringify(history.state) !== JSON.stringify(filters)) show(history.state);
  else history.replaceState(filters, ""); // a link to a section changes no filter
});
show(history.state ?? UNFILTERED);
