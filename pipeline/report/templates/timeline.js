const READING_MILLISECONDS = 4000; // for which the list stays where the reader has scrolled it
const DOUBLE_CLICK_MILLISECONDS = 300;
const [list, follow, zoom, notice] = ["lines", "follow", "zoom", "unplayable"].map(byId);
const video = document.querySelector("video");
const chosenFiles = new Map(); // the reader's own, by the address that they stand in for
let loaded = data.lines.find((line) => line.source) ?? data.lines[0]; // a line of the file that the player has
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
  line.item = element(
    "li",
    { tabIndex: number ? -1 : 0, line },
    element("small", {}, `${place} · ${line.modalities.join(", ") || "context alone"}`),
    element("p", { dir: "auto" }, line.speaker && element("b", {}, `${line.speaker} `), line.text),
    ...answers,
  );
  list.append(line.item);
}

/** A line stays if, in each task that has chosen classes, it has one of them. */
function applyLegend() {
  for (const line of data.lines) {
    line.item.hidden = data.tasks.some(({ chosen }, task) =>
      chosen.size && !line.answers[task].classes.some((one) => chosen.has(one))
    );
    for (const mark of line.marks) mark.classList.toggle("filtered", line.item.hidden);
  }
  const shown = data.lines.filter((line) => !line.item.hidden);
  const total = `${counted(data.lines.length)} utterances`;
  byId("count").value = shown.length < data.lines.length ? `${counted(shown.length)} of ${total}` : total;
  if (shown.length) makeTabStop(shown[0].item);
}

function makeTabStop(item) {
  for (const other of list.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  item.tabIndex = 0;
}

/** Moves the playhead, and marks the lines that are spoken there. It needs no video. */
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
  const item = (chosen ?? spoken.findLast((line) => !line.item.hidden))?.item;
  if (item && !item.hidden && (isFollowing || chosen)) reveal(item);
}

function reveal(item) {
  const top = item.offsetTop - list.scrollTop;
  if (top < 0 || top + item.offsetHeight > list.clientHeight) {
    list.scrollTop = item.offsetTop - Math.max(0, list.clientHeight - item.offsetHeight) / 4;
  }
}

function load(line) {
  loaded = line;
  const address = chosenFiles.get(line.source) ?? line.source;
  if (address && video.getAttribute("src") !== address) video.src = address;
}

function play(line, at = line.span[0]) {
  moveTo(at, line);
  if (!line.source) return video.pause();
  load(line);
  video.currentTime = data.isTimed ? at : line.start ?? 0;
  video.play().catch(() => {}); // a file that cannot be played also sends an error event
}

function followVideo() {
  if (video.error || !video.readyState) return;
  if (data.isTimed) return moveTo(video.currentTime);
  const [start, end] = [loaded.start ?? 0, loaded.end ?? video.duration];
  if (video.currentTime > end) video.pause();
  moveTo(loaded.span[0] + Math.min(0.98, Math.max(0, (video.currentTime - start) / (end - start) || 0)));
}

function showPlayer() {
  notice.hidden = !video.error;
  byId("another").hidden = Boolean(video.error) || !chosenFiles.has(loaded.source);
  video.hidden = Boolean(video.error) || !loaded.source;
  video.classList.toggle("sound", video.readyState > 0 && !video.videoHeight);
  // A browser does not tell a page from the disk whether a file is absent or unreadable.
  notice.firstElementChild.textContent = chosenFiles.has(loaded.source)
    ? "This browser cannot play the file that you chose. MP4 and WebM play almost everywhere."
    : `${loaded.file} was not found at ${
      decodeURIComponent(loaded.source)
    }, or this browser lacks its format. The rest of the page works without it.`;
  if (data.isTimed && Number.isFinite(video.duration)) extendTo(video.duration);
  drawAxis(zoom.value);
  movePlayhead(position);
}

byId("file").addEventListener("change", ({ target: { files } }) => {
  const named = new Map([...files].map((file) => [file.name, file]));
  const sources = new Map(
    data.lines.filter((line) => line.source).map((line) => [line.source, line.file.split("/").at(-1)]),
  );
  // Clips in different folders may share a name, and then only the one that was asked for is meant.
  const namesakes = Map.groupBy(sources.values(), (name) => name);
  for (const [source, name] of sources) {
    const isAskedFor = source === loaded.source;
    const chosen = (isAskedFor || namesakes.get(name).length === 1) && named.get(name) ||
      (isAskedFor && files.length === 1 && files[0]);
    if (chosen) chosenFiles.set(source, URL.createObjectURL(chosen));
  }
  load(loaded);
  document.activeElement.blur(); // so that Space plays it
  video.currentTime = data.isTimed ? position : loaded.start ?? 0;
});

byId("another").addEventListener("click", () => byId("file").click());
// After a click with the mouse, Space is still for the video.
addEventListener(
  "click",
  (event) => event.detail && document.activeElement.matches("button, input") && document.activeElement.blur(),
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
  video.currentTime = at;
});
addEventListener("keydown", (event) => {
  // The player and the other controls have their own use for it.
  if (event.key !== " " || event.target.closest("video, button, input:not([type=range])")) return;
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
for (const name of ["error", "loadedmetadata"]) video.addEventListener(name, showPlayer);
addEventListener("resize", () => drawAxis(zoom.value));

data.lines.forEach(drawLine);
data.tasks.forEach((task, number) => drawTask(task, number, applyLegend));
applyLegend();
load(loaded);
showPlayer();
