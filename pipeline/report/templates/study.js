const [form, list, more] = ["filters", "dialogue-list", "more"].map(byId);
const allTurns = data.dialogues.flatMap(({ turns }) => turns);
let waiting = [];
let view;

/** A turn is its id, speaker and text, and for each task the label and then each variant's answer. */
function answersIn(turn) {
  const [label, ...said] = turn[3 + view.task];
  const answers = view.pair.filter(() => said.length).map((number) => {
    const [text, isWrong, seeds] = said[number];
    return { text, isWrong, seeds, ofSeeds: data.variants[number].seeds };
  });
  return { label, answers };
}

const KINDS = {
  differ: (first, second) =>
    data.tasks[view.task].isRating ? first.isWrong !== second.isWrong : first.text !== second.text,
  first: (first, second) => !first.isWrong && second.isWrong,
  second: (first, second) => first.isWrong && !second.isWrong,
  neither: (first, second) => first.isWrong && second.isWrong,
};

function isOfKind(turn, kind) {
  const { answers } = answersIn(turn);
  return kind === "all" || (answers.length > 0 && KINDS[kind](...answers));
}

function show(filters) {
  const { first, second, task } = form.elements;
  view = { ...filters, pair: [first.selectedIndex, second.selectedIndex], task: task.selectedIndex };
  const isSought = searchFor(filters.search, allTurns, (turn) => turn[0], (turn) => turn.slice(1, 3));
  const isFound = (turn) => isOfKind(turn, filters.turns) && isSought(turn);
  waiting = data.dialogues
    .map((dialogue) => ({ ...dialogue, found: new Set(dialogue.turns.filter(isFound)) }))
    .filter(({ found }) => found.size)
    .sort((one, other) => other.found.size - one.found.size);
  const found = waiting.flatMap(({ found }) => [...found]);
  const [ofFirst, ofSecond] = ["first", "second"].map((kind) => found.filter((turn) => isOfKind(turn, kind)).length);
  const [firstName, secondName] = view.pair.map((number) => data.variants[number].name);
  byId("found").value = `${countOf(found.length, "utterance")} in ${countOf(waiting.length, "dialogue")}. ` +
    `Only “${firstName}” is right on ${counted(ofFirst)}, and only “${secondName}” on ${counted(ofSecond)}.`;
  list.replaceChildren(more);
  showMore();
  return found.length;
}

function showMore(turns) {
  drawWaiting(waiting, drawnDialogue, more, turns);
}

function drawnAnswer({ text, isWrong, seeds, ofSeeds }) {
  const hasCount = ofSeeds > 1 && !data.tasks[view.task].isRating;
  return element(
    "td",
    { className: isWrong ? "wrong" : "" },
    `${text}\u00a0${isWrong ? "✗" : "✓"}`,
    hasCount && element("small", {}, `${seeds} of ${ofSeeds} seeds`),
  );
}

function drawnDialogue({ name, turns, found }) {
  const isFiltered = view.turns !== "all" || view.search.trim();
  const rows = turns.filter((turn) => view.context || found.has(turn)).map((turn) => {
    const [[id, speaker, text], { label, answers }] = [turn, answersIn(turn)];
    return element(
      "tr",
      { className: !isFiltered ? "" : found.has(turn) ? "found" : "context" },
      element("th", {}, speaker, element("small", {}, id)),
      element("td", { dir: "auto" }, text),
      element("td", { colSpan: label ? 1 : 3 }, label || "(unlabelled)"),
      ...answers.map(drawnAnswer),
    );
  });
  const titles = ["Speaker", "Utterance", "Label", ...view.pair.map((number) => data.variants[number].name)];
  return element(
    "section",
    { className: "dialogue" },
    element("h3", {}, name),
    element(
      "table",
      {},
      element("thead", {}, element("tr", {}, ...titles.map((title) => element("th", {}, title)))),
      element("tbody", {}, ...rows),
    ),
  );
}

watchFilters(form, list, show);
offerMore(more, showMore, list);
