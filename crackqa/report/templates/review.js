// A reviewer's choices, kept in the browser until they are saved as corrections.csv.
const storagePrefix = `crackqa ${viewer.dataset.set} `;
const chosen = new Map(JSON.parse(viewer.dataset.applied).map((row) => [row.path, row]));
const [note, list] = [part(".choices input"), part(".choices select")];

// An entry for each image, so that two tabs do not overwrite each other.
function restore() {
  try {
    for (const [key, text] of Object.entries(localStorage)) {
      if (key.startsWith(storagePrefix)) chosen.set(key.slice(storagePrefix.length), JSON.parse(text));
    }
  } catch {} // storage may be forbidden
  refresh();
}

function store(row) {
  try {
    localStorage.setItem(storagePrefix + row.path, JSON.stringify(row));
  } catch {
    onbeforeunload = () => true;
  }
}

function outcome(card, row) {
  if (row.exclude) return viewer.dataset.excluded;
  return row.label === card.dataset.label ? viewer.dataset.kept : `→ ${row.label}`;
}

function refresh() {
  for (const card of main.querySelectorAll(".card[data-sha256]")) {
    const row = chosen.get(card.dataset.path);
    if (row) card.dataset.outcome = outcome(card, row);
  }
  main.querySelector(".tally").textContent = viewer.dataset.tally.replace("#", chosen.size);
  if (!current) return;
  const { path, sha256, label, answer } = current.dataset;
  const row = sha256 && chosen.get(path);
  part(".choices").hidden = !sha256;
  part(".answer").textContent = row ? [outcome(current, row), answer].filter(Boolean).join(" · ") : "";
  note.value = row?.note ?? "";
  if (list) list.value = row?.label ?? label;
  for (const button of viewer.querySelectorAll("[data-choice]")) {
    const choice = row?.exclude ? "exclude" : row?.label === label ? "keep" : "label";
    const isPressed = row && button.dataset.choice === choice && [row.label, ""].includes(button.value);
    button.setAttribute("aria-pressed", Boolean(isPressed));
  }
}

function choose(change) {
  const { path, sha256, label } = current.dataset;
  const was = chosen.get(path)?.was ?? label;
  chosen.set(path, { path, sha256, label, was, exclude: false, note: note.value, ...change });
  store(chosen.get(path));
  refresh();
}

function save() {
  // A leading quote keeps a spreadsheet from running a cell as a formula.
  const cell = (text) => `"${text.replace(/^'*[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  // A kept label is left empty, or it would overrule a later change to the data.
  const rows = [...chosen.values()].map(({ path, sha256, label, was, exclude, note }) =>
    [path, sha256, label === was ? "" : label, exclude ? "1" : "", note].map(cell).join(","),
  );
  const content = `\ufeff${["path,sha256,label,exclude,note", ...rows].join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([content], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
}

addEventListener("storage", restore);
for (const button of viewer.querySelectorAll("[data-choice]")) {
  const changes = { keep: {}, exclude: { exclude: true }, label: { label: button.value } };
  button.addEventListener("click", () => choose(changes[button.dataset.choice]));
}
list?.addEventListener("change", () => choose({ label: list.value }));
note.addEventListener("input", () => {
  const row = chosen.get(current.dataset.path);
  if (row) choose({ label: row.label, exclude: row.exclude });
});
viewer.addEventListener("shown", refresh);
viewer.addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select"));
  if (isPlain && current.dataset.sha256 && /^[a-z0-9]$/i.test(event.key)) {
    part(`[aria-keyshortcuts="${event.key.toLowerCase()}"]`)?.click();
  }
});
main.querySelectorAll(".save").forEach((button) => button.addEventListener("click", save));
document.getElementById("start-review").addEventListener("click", () => {
  const card = document.querySelector("#queue .card:not([data-outcome])") ?? document.querySelector("#queue .card");
  if (card) enlarge(card);
});
restore();
