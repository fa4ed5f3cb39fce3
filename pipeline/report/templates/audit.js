const ROWS_AT_ONCE = 40;
const SHORT_SECONDS = 0.5;
const rows = data;
const [form, list, more] = ["filters", "rows", "more"].map(byId);
const tiles = document.querySelectorAll("[data-show]");
let chosen = [];
let playing = null;

function isOf(row, kind) {
  return !kind || row.verdict === kind || (kind === "repair" ? row.repair : row.findings?.[kind]);
}

function searchedIn(row) {
  return [row.text, row.heard?.join(""), row.speaker, row.labels, row.clip?.place, row.repair?.place];
}

function show({ show: kind, split, search }) {
  const inSplit = rows.filter((row) => !split || row.split === split);
  const isSought = searchFor(search, rows, (row) => row.id, searchedIn);
  chosen = inSplit.filter((row) => isOf(row, kind) && isSought(row));
  if (kind === "conflict") {
    // A text's rows belong together, and a long text that is repeated is the more suspect.
    chosen.sort((a, b) => b.text.length - a.text.length || a.text.localeCompare(b.text));
  }
  for (const tile of tiles) fillTile(tile, inSplit, tile.dataset.show === kind);
  for (const scope of document.querySelectorAll(".scope")) scope.textContent = split ? `in ${split}` : "in all splits";
  byId("count").value = `${counted(chosen.length)} of ${counted(rows.length)}`;
  stop();
  list.replaceChildren();
  showMore();
  return chosen.length;
}

function fillTile(tile, among, isPressed) {
  const count = among.filter((row) => isOf(row, tile.dataset.show)).length;
  tile.querySelector("b")?.replaceChildren(shareOf(count, among.length));
  tile.querySelector("small").textContent = `${counted(count)} of ${countOf(among.length, "row")}`;
  tile.disabled = !count && !isPressed;
  tile.ariaPressed = String(isPressed);
}

/** Only none is 0%, and only all is 100%. */
function shareOf(count, total) {
  if (!count || count === total) return count ? "100%" : "0%";
  const percent = 100 * count / total;
  return percent < 0.1 ? "<0.1%" : percent > 99.9 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

function showMore() {
  const shown = list.childElementCount;
  list.append(...chosen.slice(shown, shown + ROWS_AT_ONCE).map(drawn));
  more.hidden = list.childElementCount === chosen.length;
}

function drawn(row) {
  const item = byId("row").content.firstElementChild.cloneNode(true);
  const part = (selector) => item.querySelector(selector);
  item.className = part(".verdict").textContent = row.verdict;
  part(".id").textContent = row.id;
  part(".about").textContent = [row.split, row.speaker, row.labels].filter(Boolean).join(" · ");
  part(".text").textContent = row.text ?? "";
  const found = new Set(row.found);
  part(".heard").append(
    ...(row.heard ?? []).map((word, place) => (found.has(place) ? element("mark", {}, word) : word)),
  );
  const share = row.clip?.sound && row.text ? ` (${row.share ?? 0}% of the text heard)` : "";
  part(".reason").textContent = row.reason + share;
  fillCut(part("dd.clip"), row.clip ?? {});
  if (row.repair) fillCut(part("dd.repair"), row.repair);
  else for (const cell of item.querySelectorAll(".repair")) cell.remove();
  for (const [kind, detail] of Object.entries(row.findings ?? {})) {
    part("dl").append(element("dt", {}, kind[0].toUpperCase() + kind.slice(1)), element("dd", {}, detail));
  }
  return item;
}

function fillCut(cell, { place = "none", seconds, words = "", sound, frames, video }) {
  const part = (selector) => cell.querySelector(selector);
  part(".place").textContent = place;
  part(".length").textContent = seconds ? `${seconds} s${seconds < SHORT_SECONDS ? ", very short" : ""}` : "";
  part(".words").textContent = words;
  offer(part(".listen"), cell, "audio", sound && [[sound]]);
  offer(part(".watch"), cell, "video", video);
  if (!frames) return part(".scroll").remove();
  part("img").src = frames;
}

function offer(button, item, tag, pieces) {
  if (!pieces) return button.remove();
  button.setAttribute("aria-pressed", false);
  button.addEventListener("click", () => (playing?.button === button ? stop() : play(button, item, tag, pieces)));
}

function stop() {
  playing?.player.pause();
  playing?.player.remove();
  playing?.button.setAttribute("aria-pressed", false);
  playing = null;
}

/** Each piece is an address, and may have a start and an end. */
function play(button, item, tag, pieces) {
  stop();
  const [player, fault] = [document.createElement(tag), item.querySelector(".fault")];
  let next = 0;
  const goOn = () => {
    if (playing?.player !== player) return;
    if (next === pieces.length) return tag === "audio" && stop();
    const [address, start, end] = pieces[next++];
    player.src = `${address}#t=${start ?? 0}${end ? `,${end}` : ""}`;
    player.play().catch(() => {}); // a file that cannot be played also sends an error event
  };
  player.addEventListener("pause", () => {
    const end = pieces[next - 1][2] ?? Infinity;
    if (player.ended || player.currentTime >= end - 0.05) goOn();
  });
  player.addEventListener("error", () => {
    const causes = {
      audio: "The sound is missing. Keep the folder previews beside this page.",
      video: "This video cannot be played. The corpus has moved, or the browser lacks its format.",
    };
    const wasFound = player.error.code === MediaError.MEDIA_ERR_DECODE;
    fault.textContent = wasFound ? "The file is damaged, or the browser has no sound device." : causes[tag];
    fault.hidden = false;
    if (playing?.player === player) stop();
  });
  player.controls = tag === "video";
  fault.hidden = true;
  fault.after(player);
  if (player.controls) player.scrollIntoView({ block: "nearest" });
  playing = { button, player };
  button.setAttribute("aria-pressed", true);
  goOn();
}

const setFilters = watchFilters(form, list, show);
for (const tile of tiles) {
  tile.addEventListener("click", () => setFilters({ show: tile.ariaPressed === "true" ? "" : tile.dataset.show }));
}
offerMore(more, showMore);
