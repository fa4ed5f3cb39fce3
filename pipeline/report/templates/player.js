// deno-lint-ignore-file no-unused-vars -- timeline.js follows this script

const video = document.querySelector("video");
const chosenFiles = new Map(); // the reader's own, by the address that they stand in for
const copies = new Map(); // likewise, of files whose server cannot send a part; "" while one loads
let loaded = data.lines.find((line) => line.source) ?? data.lines[0]; // a line of the file that the player has
let wanted = null; // a place in that file, until the player is there

function load(line) {
  loaded = line;
  const address = chosenFiles.get(line.source) || copies.get(line.source) || line.source;
  if (address && video.getAttribute("src") !== address) video.src = address;
}

function seek(seconds, plays) {
  wanted = { seconds, plays };
  reachWanted();
}

/** A player that cannot get there stops, and says why. */
function reachWanted() {
  if (wanted && video.readyState) {
    if (obstacle()) {
      video.pause();
      if (needsCopy()) fetchCopy(loaded.source);
    } else {
      video.currentTime = wanted.seconds;
      if (wanted.plays) video.play().catch(() => {}); // a file that cannot be played also sends an error event
      wanted = null;
    }
  }
  showPlayer();
}

function canJump() {
  return video.seekable.length > 0 && video.seekable.end(0) > 0;
}

function needsCopy() {
  return !canJump() && video.src.startsWith("http") && wanted.seconds < video.duration;
}

async function fetchCopy(source) {
  if (copies.has(source)) return;
  copies.set(source, "");
  const file = await fetch(source).then((response) => response.blob()).catch(() => new Blob()); // which fails to play
  copies.set(source, URL.createObjectURL(file));
  load(loaded);
}

function obstacle() {
  if (video.error && chosenFiles.has(loaded.source)) {
    return "This browser cannot play the file that you chose. MP4 and WebM play almost everywhere.";
  }
  if (video.error && copies.has(loaded.source)) return `${loaded.file} could not be loaded whole from this server.`;
  if (video.error) {
    // A browser does not tell a page from the disk whether a file is absent or unreadable.
    return `${loaded.file} was not found at ${decodeURIComponent(loaded.source)}, or this browser lacks its format. ` +
      "The rest of the page works without it.";
  }
  if (!wanted?.seconds || !video.readyState) return "";
  if (wanted.seconds >= video.duration) {
    return `This file ends at ${clock(video.duration)}, so it cannot play from ${clock(wanted.seconds)}.`;
  }
  if (needsCopy()) return "This server cannot send a part of a file, so all of it is loading first.";
  return canJump() ? "" : "This browser cannot jump within this file. It can in an MP4.";
}

function showPlayer() {
  const [notice, said] = [byId("unplayable"), obstacle()];
  notice.hidden = !said;
  notice.firstElementChild.textContent = said;
  byId("another").hidden = Boolean(said) || !chosenFiles.has(loaded.source);
  video.hidden = Boolean(video.error) || !loaded.source;
  video.classList.toggle("sound", video.readyState > 0 && !video.videoHeight);
}

function takeFiles(files) {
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
}

for (const name of ["error", "loadedmetadata"]) video.addEventListener(name, reachWanted);
video.addEventListener("play", () => {
  if (video.paused || !video.readyState) return;
  wanted = null; // the reader plays it from where it is
  showPlayer();
});
byId("another").addEventListener("click", () => byId("file").click());
