const ROWS_AT_ONCE = 40;
const rows = data;
const [filters, list, more] = ["filters", "rows", "more"].map(byId);
const tiles = document.querySelectorAll(".tile");
let chosen = [];
let playing = null;

function isChosen(row, show, split, search) {
  const isShown = !show || row.verdict === show || (show === "repair" ? row.repair : row.findings?.[show]);
  if (!isShown || (split && row.split !== split)) return false;
  if (!search) return true;
  row.searched ??= plain([row.id, row.speaker, row.labels, row.text, row.heard?.join("")].join("\n"));
  return row.searched.includes(search);
}

function applyFilters() {
  const { show, split, search } = Object.fromEntries(new FormData(filters));
  const sought = plain(search.trim());
  chosen = rows.filter((row) => isChosen(row, show, split, sought));
  if (show === "conflict") {
    // A text's rows belong together, and a long text that is repeated is the more suspect.
    chosen.sort((a, b) => b.text.length - a.text.length || a.text.localeCompare(b.text));
  }
  for (const tile of tiles) tile.setAttribute("aria-pressed", tile.dataset.show === show);
  byId("count").value = `${counted(chosen.length)} of ${counted(rows.length)}`;
  stop();
  list.replaceChildren();
  showMore();
}

/** The filters stand in the address, so that a reload, Back or a link gives the same rows. */
function filtersChanged() {
  const filled = [...new FormData(filters)].filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(filled)}`);
  applyFilters();
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of ["show", "split", "search"]) {
    filters[name].value = given.get(name) ?? "";
    if (filters[name].selectedIndex < 0) filters[name].value = "";
  }
  applyFilters();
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
  part(".reason").textContent = row.reason + (row.sound && row.text ? ` (${row.share ?? 0}% of the text heard)` : "");
  part(".place").textContent = row.place ?? "none";
  offer(part(".listen"), item, "audio", row.sound && [[row.sound]]);
  offer(part(".watch"), item, "video", row.video);
  if (row.repair) {
    const [place, words, sound] = row.repair;
    part(".repair .place").textContent = place;
    part(".repair .words").textContent = words;
    offer(part(".repair .listen"), item, "audio", sound && [[sound]]);
  } else {
    for (const cell of item.querySelectorAll(".repair")) cell.remove();
  }
  for (const [kind, detail] of Object.entries(row.findings ?? {})) {
    part("dl").append(element("dt", {}, kind[0].toUpperCase() + kind.slice(1)), element("dd", {}, detail));
  }
  if (row.frames) part("img").src = row.frames;
  else part(".scroll").remove();
  return item;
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
  playing = { button, player };
  button.setAttribute("aria-pressed", true);
  goOn();
}

for (const tile of tiles) {
  tile.addEventListener("click", () => {
    filters.show.value = filters.show.value === tile.dataset.show ? "" : tile.dataset.show;
    filtersChanged();
  });
}
filters.addEventListener("input", filtersChanged);
filters.addEventListener("submit", (event) => event.preventDefault());
offerMore(more, showMore);
addEventListener("hashchange", readAddress);
readAddress();
