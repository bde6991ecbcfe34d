const getElement = (id) => document.getElementById(id);

/** Strings among `children` become text nodes, so no user text is ever parsed as markup. */
function createElement(tag, attributes = {}, ...children) {
  const namespace = ["svg", "path", "text"].includes(tag) ? "2000/svg" : "1999/xhtml";
  const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function createSwatch({ color, shape, label }) {
  const attributes = { class: "swatch", viewBox: "0 0 12 12", role: "img", "aria-label": label };
  return createElement("svg", attributes, createElement("path", { fill: color, d: shape }));
}

const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Show `text` in a banner, or hide the banner if it is empty. */
function setBanner(id, text) {
  const banner = getElement(id);
  (banner.querySelector("span") ?? banner).textContent = text;
  banner.hidden = !text;
}
