// deno-lint-ignore-file no-unused-vars -- the pages' own scripts follow this one
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

function byId(id) {
  return document.getElementById(id);
}

/** A child that is a string stays text. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** For searching: without case, accents, curly quotation marks or runs of spaces. */
function plain(text) {
  const straight = text.replace(/[‘’ʼ´`]/g, "'").replace(/[“”„]/g, '"').replace(/\s+/g, " ");
  return straight.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

function counted(number) {
  return number.toLocaleString("en");
}

function countOf(number, noun) {
  return `${counted(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** Scrolls the pane, and not the page. */
function centreIn(pane, part) {
  const { top, height } = part.getBoundingClientRect();
  pane.scrollTop += top - pane.getBoundingClientRect().top - Math.max(0, pane.clientHeight - height) / 2;
}

/** Takes dialogues from `waiting`, and draws them before the button until about so many turns are added. */
function drawWaiting(waiting, drawn, button, turns = 300) {
  while (waiting.length && turns > 0) {
    const section = drawn(waiting.shift());
    turns -= section.querySelectorAll("tr").length;
    button.before(section);
  }
  button.hidden = !waiting.length;
}

/** The button shows more when it is pressed, and as soon as it comes near the view. */
function offerMore(button, showMore, root = null) {
  button.addEventListener("click", () => showMore());
  const watcher = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && showMore(), {
    root,
    rootMargin: "600px",
  });
  watcher.observe(button);
}

/** A box that is too narrow for its table says so, and the keyboard can scroll it. */
function watchWidth(box) {
  const mark = () => {
    const hidden = box.scrollWidth - box.clientWidth;
    box.classList.toggle("wide", hidden > 1);
    box.classList.toggle("more", hidden - box.scrollLeft > 1);
    if (hidden > 1) box.tabIndex = 0;
  };
  box.addEventListener("scroll", mark, { passive: true });
  new ResizeObserver(() => requestAnimationFrame(mark)).observe(box);
}

/** Tells whether a row has the query in its id or its fields. A whole id, with or without its folder, finds no other. */
function searchFor(query, rows, idOf, fieldsOf) {
  const sought = plain(query.trim());
  if (!sought) return () => true;
  const exact = rows.filter((row) => idOf(row) === query.trim());
  const named = new Set(exact.length ? exact : rows.filter((row) => `/${plain(idOf(row))}`.endsWith(`/${sought}`)));
  if (named.size) return (row) => named.has(row);
  return (row) =>
    (row.searched ??= [idOf(row), ...fieldsOf(row)].filter(Boolean).map(plain).join("\n")).includes(sought);
}

/**
 * Keeps a form's filters in the address, so that a reload, Back and a link give the same results.
 * `show` draws the results in `list` and returns their count. The function that is returned changes filters.
 */
function watchFilters(form, list, show) {
  const controls = [...form.elements].filter((control) => control.name);
  const valueOf = (control) => control.type === "checkbox" ? control.checked : control.value;
  const read = () => Object.fromEntries(controls.map((control) => [control.name, valueOf(control)]));
  const [unfiltered, nothing] = [read(), byId(`${form.id}-nothing`)];
  let shownQuery, typedIn;

  function fill(filters) {
    for (const control of controls.filter(({ name }) => name in filters)) {
      if (control.type === "checkbox") control.checked = String(filters[control.name]) === "true";
      else control.value = filters[control.name];
      if (control.selectedIndex < 0) control.value = unfiltered[control.name]; // the address may be of an earlier run
    }
  }

  function draw() {
    shownQuery = location.search;
    nothing.hidden = show(read()) > 0;
    list.scrollTop = 0;
    const first = list.querySelector(".found");
    if (first) centreIn(list, first);
  }

  /** The letters of one search are one step in the history. */
  function changed(control) {
    const address = Object.assign(new URL(location), { hash: "" });
    for (const [name, value] of Object.entries(read())) {
      if (value === unfiltered[name]) address.searchParams.delete(name);
      else address.searchParams.set(name, value);
    }
    const isSameStep = address.href === location.href || (control && control === typedIn);
    history[isSameStep ? "replaceState" : "pushState"](null, "", address);
    typedIn = control?.type === "search" && control;
    draw();
    const { top } = (nothing.hidden ? list : nothing).getBoundingClientRect();
    const covered = Math.max(0, form.getBoundingClientRect().bottom) - top;
    if (covered > 1) scrollBy(0, -covered);
    else if (control && top > 0.85 * innerHeight) form.scrollIntoView();
  }

  function readAddress() {
    typedIn = null;
    if (location.search === shownQuery) return; // a link to a section changes no filter
    fill({ ...unfiltered, ...Object.fromEntries(new URLSearchParams(location.search)) });
    draw();
  }

  function setFilters(filters) {
    fill(filters);
    changed();
  }

  form.addEventListener("input", ({ target }) => target.name && changed(target));
  form.addEventListener("submit", (event) => event.preventDefault());
  nothing.querySelector("button").addEventListener("click", () => {
    setFilters(unfiltered);
    controls.find((control) => control.checkVisibility())?.focus();
  });
  addEventListener("popstate", readAddress);
  readAddress();
  if (!location.hash && controls.some((control) => valueOf(control) !== unfiltered[control.name])) {
    form.scrollIntoView();
  }
  return setFilters;
}

document.querySelectorAll(".scroll").forEach(watchWidth);
