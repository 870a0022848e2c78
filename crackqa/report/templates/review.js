// A reviewer's choices, kept in the browser until they are saved as corrections.csv.
const storageKey = `crackqa ${viewer.dataset.set}`;
const chosen = new Map();
const [note, list] = [part(".choices input"), part(".choices select")];

function stored() {
  try {
    return JSON.parse(localStorage.getItem(storageKey)) ?? [];
  } catch {
    return []; // storage may be forbidden
  }
}

function store() {
  try {
    localStorage.setItem(storageKey, JSON.stringify([...chosen.values()]));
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
  chosen.set(path, { path, sha256, label, exclude: false, note: note.value, ...change });
  store();
  refresh();
}

function save() {
  // A leading quote keeps a spreadsheet from running a cell as a formula.
  const cell = (text) => `"${text.replace(/^'*[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const rows = [...chosen.values()].map((row) =>
    [row.path, row.sha256, row.label, row.exclude ? "1" : "", row.note].map(cell).join(","),
  );
  const content = `\ufeff${["path,sha256,label,exclude,note", ...rows].join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([content], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
}

for (const row of [...JSON.parse(viewer.dataset.applied), ...stored()]) chosen.set(row.path, row);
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
refresh();
