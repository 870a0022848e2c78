// One picture at a time, in a modal dialog, with the others of its section before and after it.
const viewer = document.getElementById("viewer");
const part = (selector) => viewer.querySelector(selector);
let cards = [];
let current = null;

function show(card) {
  current = card;
  const place = cards.indexOf(card);
  part(".place").textContent = `${place + 1} / ${cards.length}`;
  part("#viewer-name").textContent = card.dataset.path;
  part(".caption").replaceChildren(
    ...[...card.querySelectorAll(".caption, .mark")].map((one) => one.cloneNode(true)),
  );
  for (const [figure, selector] of [[part("figure.own"), ".open img"], [part("figure.given"), ".given"]]) {
    const picture = card.querySelector(selector);
    figure.querySelector("img")?.remove();
    figure.hidden = !picture;
    if (picture) figure.prepend(Object.assign(new Image(), { src: picture.src, alt: picture.alt }));
  }
  viewer.dispatchEvent(new Event("shown"));
}

function enlarge(card) {
  cards = [...card.closest("section").querySelectorAll(".card")];
  show(card);
  viewer.showModal();
}

function step(by) {
  show(cards[cards.indexOf(current) + by] ?? current);
}

main.addEventListener("click", (event) => {
  const link = event.target.closest(".card .open");
  if (link) {
    event.preventDefault();
    enlarge(link.closest(".card"));
  }
});
part(".previous").addEventListener("click", () => step(-1));
part(".next").addEventListener("click", () => step(1));
part(".close").addEventListener("click", () => viewer.close());
viewer.addEventListener("close", () => current.querySelector(".open").focus());
addEventListener("popstate", () => viewer.close());

viewer.addEventListener("keydown", (event) => {
  if (event.key === "Tab") {
    const stops = [...viewer.querySelectorAll("button, input, select")].filter((one) => one.offsetParent);
    event.preventDefault();
    stops.at((stops.indexOf(document.activeElement) + (event.shiftKey ? -1 : 1)) % stops.length).focus();
  } else if (!event.target.matches("input, select") && !event.altKey) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) step(by);
  }
});

let touched = null;
viewer.addEventListener("touchstart", (event) => {
  // A zoomed picture is panned, not swiped.
  touched = event.touches.length === 1 && visualViewport.scale <= 1 ? event.touches[0] : null;
}, { passive: true });
viewer.addEventListener("touchend", ({ changedTouches: [end] }) => {
  if (!touched) return;
  const across = touched.clientX - end.clientX;
  if (Math.abs(across) > 50 + Math.abs(touched.clientY - end.clientY)) step(Math.sign(across));
});
