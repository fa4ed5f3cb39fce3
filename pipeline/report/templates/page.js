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

/** The button shows more when it is pressed, and as soon as it comes near the view. */
function offerMore(button, showMore, root = null) {
  button.addEventListener("click", () => showMore());
  const watcher = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && showMore(), {
    root,
    rootMargin: "600px",
  });
  watcher.observe(button);
}
