// deno-lint-ignore-file no-unused-vars -- timeline.js follows this script

const TICK_PIXELS = 80;
const TICK_STEPS = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400];
const [keys, tracks, sheet, axis] = ["keys", "tracks", "sheet", "axis"].map(byId);
/** In seconds, or in clips where the input is no one recording. */
let extent = data.lines.reduce((latest, line) => Math.max(latest, line.span[1]), 0) || 1;

function extendTo(seconds) {
  extent = Math.max(extent, seconds);
}

function clock(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(Math.floor(seconds) % 60)}`;
}

function swatch(colour) {
  return element("i", { style: `background: ${colour}` });
}

/** A number is a line at its height, and several classes share their mark. */
function paint(task, answer) {
  if (task.range) {
    const [low, high] = task.range;
    const depth = 100 * (high > low ? (high - answer.value) / (high - low) : 0.5);
    return `linear-gradient(var(--ink) 0 0) 0 ${depth}% / 100% 3px no-repeat`;
  }
  const share = 100 / answer.classes.length;
  const bands = answer.classes.map((number, place) =>
    `${task.classes[number][1]} ${place * share}% ${(place + 1) * share}%`
  );
  return bands.length ? `linear-gradient(${bands})` : "var(--line)";
}

/** Each line gets its `marks`. */
function drawTask(task, number) {
  const lanes = data.lanes.map(([, rows]) => element("div", { className: "track", style: `--rows: ${rows}` }));
  for (const line of data.lines) {
    const [[start, end], [lane, row], answer] = [line.span, line.place, line.answers[number]];
    const place = `left: calc(${100 * start}% / var(--extent)); width: calc(${
      100 * (end - start)
    }% / var(--extent)); --place: ${row}`;
    const mark = element("div", {
      className: "mark",
      title: answer.said,
      line,
      style: `${place}; background: ${paint(task, answer)}`,
    });
    (line.marks ??= []).push(lanes[lane].appendChild(mark));
  }
  sheet.append(element(
    "section",
    { className: task.range ? "levels" : "" },
    element("h2", {}, `${task.name} `, task.scale && element("small", {}, `from ${task.scale}`)),
    ...data.lanes.map(([name], lane) =>
      element("div", { className: "lane" }, element("small", { title: name }, name), lanes[lane])
    ),
  ));
  tracks.classList.toggle("named", data.lanes.some(([name]) => name));
}

/** A key's value is the number of its task and of its class. */
function drawKeys({ name: task, classes = [] }, number) {
  const buttons = classes.map(([name, colour, count], place) =>
    count && element(
      "button",
      { type: "button", className: "key", value: `${number}.${place}` },
      swatch(colour),
      `${name} `,
      element("small", {}, counted(count)),
    )
  );
  const absent = classes.filter(([, , count]) => !count).map(([name]) => name).join(", ");
  keys.append(element(
    "p",
    { className: "legend", hidden: !classes.length },
    element("b", {}, task),
    ...buttons,
    absent && element("small", {}, `Never predicted: ${absent}`),
  ));
}

/** At its closest, the zoom shows about twenty seconds or clips. */
function drawAxis(zoom) {
  sheet.style.setProperty("--extent", extent);
  sheet.style.setProperty("--zoom", Math.max(2, extent / 20) ** zoom);
  sheet.style.setProperty("--visible", `${tracks.clientWidth}px`);
  const ruler = axis.lastElementChild;
  const least = extent * TICK_PIXELS / Math.max(1, ruler.clientWidth);
  const step = TICK_STEPS.find((step) => step >= least) ?? Math.ceil(least);
  const times = Array.from({ length: Math.ceil(extent / step) }, (_, number) => number * step);
  ruler.replaceChildren(
    ...times.map((time) =>
      element("span", { style: `left: ${100 * time / extent}%` }, data.isTimed ? clock(time) : `clip ${time + 1}`)
    ),
  );
}

function movePlayhead(at, keepInView) {
  const playhead = byId("playhead");
  playhead.style.setProperty("--at", Math.min(1, at / extent));
  const [x, names] = [playhead.offsetLeft - tracks.scrollLeft, axis.firstElementChild.offsetWidth];
  if (keepInView && (x < names || x > tracks.clientWidth)) {
    tracks.scrollLeft += x - names - (tracks.clientWidth - names) / 5;
  }
}

/** Where on the axis a click on a track was. */
function timeAt(event) {
  const { left, width } = event.target.closest(".track").getBoundingClientRect();
  return extent * Math.min(0.999999, Math.max(0, (event.clientX - left) / width));
}
