const READING_MILLISECONDS = 4000; // for which the list stays where the reader has scrolled it
const DOUBLE_CLICK_MILLISECONDS = 300;
const [form, list, follow, zoom] = ["filters", "lines", "follow", "zoom"].map(byId);
let current = [];
let position = 0;
let pendingClick;
let scrolledAt = -Infinity;

function drawLine(line, number) {
  const answers = line.answers.map((answer, place) => {
    const task = data.tasks[place];
    return element(
      "span",
      { className: "key" },
      data.tasks.length > 1 && element("span", { className: "faint" }, `${task.name}: `),
      ...(answer.classes ?? []).map((number) => swatch(task.classes[number][1])),
      element("b", {}, answer.said),
      answer.others && element("span", { className: "faint" }, ` · ${answer.others}`),
    );
  });
  const place = data.isTimed ? clock(line.span[0]) : line.file || number + 1;
  const id = data.isTimed || !line.file?.includes(line.id) ? line.id : "";
  line.item = element(
    "li",
    { tabIndex: number ? -1 : 0, line },
    element("small", {}, `${place} · ${line.modalities.join(", ") || "context alone"}`, id && ` · ${id}`),
    element("p", { dir: "auto" }, line.speaker && element("b", {}, `${line.speaker} `), line.text),
    ...answers,
  );
  list.append(line.item);
}

/** A line stays if, in each task that has pressed keys, it has one of their classes. */
function show({ speaker, search, classes }) {
  const pressed = new Set(classes.split(" "));
  for (const key of keys.querySelectorAll("button")) key.ariaPressed = String(pressed.has(key.value));
  const asked = [...data.tasks.keys()].filter((task) => keys.children[task].querySelector("[aria-pressed=true]"));
  const hasClasses = (line) =>
    asked.every((task) => line.answers[task].classes.some((one) => pressed.has(`${task}.${one}`)));
  const fieldsOf = (line) => [line.text, line.speaker, !data.isTimed && line.file];
  const isSought = searchFor(search, data.lines, (line) => line.id, fieldsOf);
  for (const line of data.lines) {
    line.item.hidden = !(hasClasses(line) && isSought(line) && (!speaker || line.speaker === speaker));
    for (const mark of line.marks) mark.classList.toggle("filtered", line.item.hidden);
  }
  const shown = data.lines.filter((line) => !line.item.hidden);
  const total = countOf(data.lines.length, "utterance");
  byId("count").value = shown.length < data.lines.length ? `${counted(shown.length)} of ${total}` : total;
  if (shown.length) makeTabStop(shown[0].item);
  return shown.length;
}

function makeTabStop(item) {
  for (const other of list.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  item.tabIndex = 0;
}

/** Moves the playhead, and marks the lines that are spoken there. In a pause, the list shows the next. It needs no video. */
function moveTo(at, chosen) {
  position = at;
  const isFollowing = follow.checked && performance.now() - scrolledAt > READING_MILLISECONDS;
  movePlayhead(at, isFollowing);
  const spoken = data.lines.filter((line) =>
    line === chosen || (line.span[0] <= at + 0.01 && at + 0.01 < line.span[1])
  );
  for (const line of new Set([...current, ...spoken])) {
    for (const part of [line.item, ...line.marks]) part.classList.toggle("now", spoken.includes(line));
  }
  current = spoken;
  if (!isFollowing && !chosen) return;
  const shown = data.lines.filter((line) => !line.item.hidden);
  const nearest = spoken.findLast((line) => !line.item.hidden) ?? shown.find((line) => line.span[0] > at);
  const item = (chosen ?? nearest ?? shown.at(-1))?.item;
  if (item && !item.hidden) reveal(item);
}

function reveal(item) {
  const top = item.offsetTop - list.scrollTop;
  if (top < 0 || top + item.offsetHeight > list.clientHeight) {
    list.scrollTop = item.offsetTop - Math.max(0, list.clientHeight - item.offsetHeight) / 4;
  }
}

function play(line) {
  scrolledAt = -Infinity;
  moveTo(line.span[0], line);
  if (!line.source) return video.pause();
  load(line);
  seek(line.start ?? 0, true);
}

function followVideo() {
  if (video.error || !video.readyState || wanted) return;
  if (data.isTimed) return moveTo(video.currentTime);
  const [start, end] = [loaded.start ?? 0, loaded.end ?? video.duration];
  if (video.currentTime > end) video.pause();
  moveTo(loaded.span[0] + Math.min(0.98, Math.max(0, (video.currentTime - start) / (end - start) || 0)));
}

byId("file").addEventListener("change", ({ target: { files } }) => {
  takeFiles(files);
  document.activeElement.blur(); // so that Space plays it
  seek(data.isTimed ? position : loaded.start ?? 0, false);
});
// After a click with the mouse, Space is still for the video.
addEventListener(
  "click",
  (event) =>
    event.detail && document.activeElement.matches("button, input:not([type=search])") && document.activeElement.blur(),
);
follow.addEventListener("change", () => follow.matches(":focus-visible") || follow.blur());

list.addEventListener("click", (event) => {
  const item = event.target.closest("li");
  clearTimeout(pendingClick);
  if (!item || event.detail > 1 || !getSelection().isCollapsed) return;
  // A click on the words may be the first of two that select one.
  if (event.target.closest("p")) pendingClick = setTimeout(play, DOUBLE_CLICK_MILLISECONDS, item.line);
  else play(item.line);
});
list.addEventListener("focusin", (event) => makeTabStop(event.target.closest("li") ?? list.firstElementChild));
list.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.line) return play(event.target.line);
  const items = [...list.children].filter((item) => !item.hidden);
  const place = items.indexOf(event.target);
  const next = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: items.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  scrolledAt = performance.now();
  items[next]?.focus();
});
sheet.addEventListener("click", (event) => {
  if (event.target.line) return play(event.target.line);
  if (!event.target.closest(".track")) return;
  const at = timeAt(event);
  if (!data.isTimed) return play(data.lines[Math.floor(at)]);
  scrolledAt = -Infinity;
  moveTo(at);
  seek(at, !video.paused);
});
addEventListener("keydown", (event) => {
  // The player and the other controls have their own use for it.
  if (event.key !== " " || event.target.closest("video, button, select, input:not([type=range])")) return;
  event.preventDefault();
  const isOutside = !data.isTimed && (video.currentTime < loaded.start || video.currentTime > (loaded.end ?? Infinity));
  if (!video.paused) video.pause();
  else if (isOutside) play(loaded);
  else video.play().catch(() => {});
});
for (const part of [list, tracks]) {
  for (const name of ["wheel", "touchmove", "pointerdown"]) {
    part.addEventListener(name, () => scrolledAt = performance.now(), { passive: true });
  }
}
zoom.addEventListener("input", () => {
  drawAxis(zoom.value);
  movePlayhead(position, true);
});
video.addEventListener("timeupdate", followVideo);
video.addEventListener("loadedmetadata", () => {
  if (data.isTimed && Number.isFinite(video.duration)) extendTo(video.duration);
  drawAxis(zoom.value);
  movePlayhead(position);
});
new ResizeObserver(() => drawAxis(zoom.value)).observe(tracks);
keys.addEventListener("click", ({ target }) => {
  const key = target.closest("button");
  if (!key) return;
  key.ariaPressed = String(key.ariaPressed !== "true");
  setFilters({ classes: [...keys.querySelectorAll("[aria-pressed=true]")].map(({ value }) => value).join(" ") });
});

data.lines.forEach(drawLine);
data.tasks.forEach(drawTask);
data.tasks.forEach(drawKeys);
drawAxis(zoom.value);
const setFilters = watchFilters(form, list, show);
load(loaded);
showPlayer();
