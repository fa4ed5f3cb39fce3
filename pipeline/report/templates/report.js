const [form, list, more, chosenCell] = ["filters", "dialogue-list", "more", "chosen-cell"].map(byId);
const cells = new Map([...document.querySelectorAll("td > [data-cell]")].map((one) => [one.dataset.cell, one]));
/** A turn is its id, speaker and text, and then for each task its answer, another label, a verdict and its cells. */
const turns = data.dialogues.flatMap((dialogue) => dialogue.turns);
let view; // what the filters ask for
let found = new Set();
let waiting = [];
let step = -1; // among those found

/** How many seeds put the turn in the chosen cell. */
function timesInCell(turn) {
  const [task, place] = view.cell.split(":");
  return turn[3 + Number(task)].slice(3).filter((one) => one === place).length;
}

function show({ errors, task, search, context, cell }) {
  if (!cells.has(cell)) cell = ""; // the address may be of an earlier run
  const asked = errors && task || cell.split(":")[0];
  const tasks = asked ? [Number(asked)] : [...data.tasks.keys()];
  view = { cell, context, tasks, isFiltered: Boolean(errors || cell || search.trim()) };
  const isSought = searchFor(search, turns, ([id]) => id, (turn) => turn.slice(1, 3));
  const isWrong = (turn) => tasks.some((task) => turn[3 + task][2] === "wrong");
  found = new Set(turns.filter((turn) => isSought(turn) && (!errors || isWrong(turn)) && (!cell || timesInCell(turn))));
  waiting = data.dialogues.filter((dialogue) => dialogue.turns.some((turn) => found.has(turn)));

  form.elements.task.disabled = !errors;
  chosenCell.hidden = !cell;
  chosenCell.textContent = `${cells.get(cell)?.title} ✕`;
  byId("steps").hidden = !view.isFiltered || !found.size;
  step = -1;
  showCount();
  list.replaceChildren(more);
  showMore();
  return found.size;
}

function showCount() {
  let text = `${step < 0 ? "" : `${counted(step + 1)} of `}${countOf(found.size, "utterance")}`;
  if (view.cell) {
    const answers = [...found].reduce((sum, turn) => sum + timesInCell(turn), 0);
    const inMatrix = Number(cells.get(view.cell).textContent);
    if (answers < inMatrix) text += `, with ${counted(answers)} of the cell's ${counted(inMatrix)} answers`;
    else if (data.seeds > 1) text += `, with the cell's ${countOf(answers, "answer")}`;
  }
  byId("found").value = text;
}

function stepBy(change) {
  step = step < 0 && change < 0 ? found.size - 1 : (step + change + found.size) % found.size;
  const rows = list.getElementsByClassName("found");
  while (step >= rows.length) showMore();
  list.querySelector(".current")?.classList.remove("current");
  rows[step].classList.add("current");
  centreIn(list, rows[step]);
  rows[step].scrollIntoView({ block: "nearest" });
  showCount();
}

function showMore(turns) {
  drawWaiting(waiting, drawnDialogue, more, turns);
}

function drawnDialogue({ name, turns, more }) {
  const names = view.tasks.map((task) => element("td", { className: "faint" }, data.tasks[task]));
  const table = element(
    "table",
    { style: `--tasks: ${names.length}` },
    data.tasks.length > 1 && element("thead", {}, element("tr", {}, element("th"), element("td"), ...names)),
    element("tbody", {}, ...turns.filter((turn) => view.context || found.has(turn)).map(drawnTurn)),
  );
  const box = element("div", { className: "scroll" }, table);
  watchWidth(box);
  const heading = element(
    "h3",
    {},
    `${name} `,
    more && element("small", {}, `without its last ${counted(more)} turns`),
  );
  return element("section", { className: "dialogue" }, heading, box);
}

function drawnTurn(turn) {
  const [id, speaker, text, ...answers] = turn;
  const times = view.cell && data.seeds > 1 && timesInCell(turn);
  const drawnAnswer = (task) => {
    const [answer, label, verdict] = answers[task];
    const drawn = element("td", { className: verdict }, answer, label && element("small", {}, `is ${label}`));
    if (times) {
      drawn.append(element("small", {}, `(${cells.get(view.cell).dataset.answer} in ${times} of ${data.seeds} seeds)`));
    }
    if (data.tasks.length > 1) drawn.dataset.task = data.tasks[task];
    return drawn;
  };
  return element(
    "tr",
    { className: !view.isFiltered ? "" : found.has(turn) ? "found" : "context" },
    element("th", {}, speaker, element("small", {}, id)),
    element("td", { dir: "auto" }, text),
    ...view.tasks.map(drawnAnswer),
  );
}

const setFilters = watchFilters(form, list, show);
chosenCell.addEventListener("click", () => {
  setFilters({ cell: "" });
  byId("search").focus();
});
for (const button of document.querySelectorAll("[data-cell]")) {
  button.addEventListener("click", () => {
    setFilters({ errors: false, task: "", search: "", cell: button.dataset.cell });
    byId("next").focus({ preventScroll: true });
    form.scrollIntoView();
  });
}
byId("previous").addEventListener("click", () => stepBy(-1));
byId("next").addEventListener("click", () => stepBy(1));
offerMore(more, showMore, list);
addEventListener("beforeprint", () => showMore(Infinity));
