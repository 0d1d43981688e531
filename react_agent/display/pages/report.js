// The address holds the whole view, and `renderView` makes the page match it.
const PAGE_SIZE = 200;
const FILTER_KEYS = ["only", "winner", "loser", "column", "failure"];
// Letters that Unicode does not split into a plain letter and an accent.
const PLAIN = { ø: "o", ł: "l", đ: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe" };
const PUNCTUATION = /[\p{P}\p{Sc}`ʼ]+/gu;

const getById = (id) => document.getElementById(id);
const columns = JSON.parse(getById("questions").dataset.columns);
const packedTraces = document.querySelectorAll("script.traces");
const questions = [...document.querySelectorAll("script.index")].flatMap((script, batch) =>
  JSON.parse(script.textContent).map((question, batchIndex) => ({ ...question, batch, batchIndex })),
);

let detailsLoaded; // resolves when the open question has its full height

const getView = () => new URLSearchParams(location.hash.slice(1));
const getFilterKey = (view) => JSON.stringify(FILTER_KEYS.map((key) => view.get(key)));

function foldText(text) {
  const bare = text.normalize("NFKD").toLowerCase().replace(/\p{Mn}/gu, "");
  return bare.replace(/[^\0-\x7f]/g, (letter) => PLAIN[letter] ?? letter);
}

function passesFilter(question, view) {
  const cell = (key) => question.cells[columns.indexOf(view.get(key))];
  // A share is missing where nothing was scored, and any comparison with it is false.
  if (view.has("winner")) return cell("winner")?.share > cell("loser")?.share;
  if (view.has("failure")) return cell("column")?.failures?.includes(view.get("failure"));
  if (!view.has("only")) return true;
  const shares = question.cells.filter((item) => "share" in item).map((item) => item.share);
  if (view.get("only") === "split") return new Set(shares).size > 1;
  return shares.length > 0 && shares.every((share) => share === 0);
}

// Punctuation is either deleted or read as a space, so "A-1001" finds "A1001" and "A 1001".
function listSearchForms(text) {
  const folded = foldText(text);
  return [folded.replace(PUNCTUATION, ""), folded.replace(PUNCTUATION, " ").trim()];
}

function hasWords(question, words) {
  question.forms ??= listSearchForms([question.id, question.set, question.text, question.words].join(" "));
  return words.every((forms) => forms.some((form, index) => question.forms[index].includes(form)));
}

function filterQuestions(view) {
  const words = (view.get("search") ?? "").split(/\s+/).filter(Boolean).map(listSearchForms);
  return questions.filter(
    (question) =>
      (!view.has("set") || question.set === view.get("set")) &&
      passesFilter(question, view) &&
      (!words.length || hasWords(question, words)),
  );
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function renderMark(cell, index) {
  let [kind, text] = cell.failures ? ["error", "!"] : ["error", "–"];
  if ("share" in cell) {
    [kind, text] = { 1: ["right", "✓"], 0: ["wrong", "✗"] }[cell.share] ?? ["mixed", ""];
    if (cell.runs > 1) text = `${text} ${cell.right}/${cell.runs}`.trim();
  }
  const outcome = cell.failures?.join(", ") ?? ("share" in cell ? "right" : "not asked");
  const title = `${columns[index]}: ${outcome}`;
  return createElement("span", { className: `mark ${kind}`, title, ariaLabel: title }, text);
}

function renderRow(question, view) {
  const isOpen = question.id === view.get("open");
  const set = getById("set").length > 1 ? [createElement("small", {}, question.set)] : [];
  const button = createElement(
    "button",
    { className: "row", value: question.id, ariaExpanded: isOpen },
    createElement("span", { dir: "auto" }, question.text, ...set),
    ...question.cells.map(renderMark),
  );
  return isOpen ? [button, renderDetails(question, view)] : [button];
}

function renderDetails(question, view) {
  const panel = createElement("div", { className: "details" });
  const bytes = Uint8Array.from(atob(packedTraces[question.batch].textContent), (c) => c.charCodeAt());
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  detailsLoaded = new Response(unpacked).json().then((batch) => {
    panel.innerHTML = batch[question.batchIndex]; // The template escaped every value in it.
    const sides = panel.querySelector(".sides");
    const chosen = ["winner", "loser", "column"].map((key) => view.get(key));
    const first = chosen.map((name) => [...sides.children].find((item) => item.dataset.column === name));
    sides.prepend(...first.filter(Boolean));
  });
  return panel;
}

function renderView() {
  const view = getView();
  const matches = filterQuestions(view);
  const pages = Math.max(1, Math.ceil(matches.length / PAGE_SIZE));
  const opened = matches.findIndex((question) => question.id === view.get("open"));
  const requestedPage = opened < 0 ? parseInt(view.get("page")) : Math.floor(opened / PAGE_SIZE) + 1;
  const page = Math.max(1, Math.min(pages, requestedPage || 1));
  const shown = matches.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  getById("grid").replaceChildren(...shown.flatMap((question) => renderRow(question, view)));

  getById("show").selectedIndex = [...getById("show").options].findIndex(
    (option) => getFilterKey(new URLSearchParams(option.value)) === getFilterKey(view),
  );
  getById("set").value = view.get("set") ?? "";
  getById("search").value = view.get("search") ?? "";
  const count = (number) => number.toLocaleString("en");
  getById("count").value = `${count(matches.length)} of ${count(questions.length)}`;
  getById("pages").hidden = pages === 1;
  getById("page").value = `Page ${page} of ${pages}`;
  Object.assign(getById("previous"), { disabled: page === 1, value: page - 1 });
  Object.assign(getById("next"), { disabled: page === pages, value: page + 1 });
}

// Any change closes the open question and returns to the first page, unless it says otherwise.
function updateView(changes, isNewEntry = true) {
  const view = getView();
  for (const [key, value] of Object.entries({ open: "", page: "", ...changes })) {
    value ? view.set(key, value) : view.delete(key);
  }
  history[isNewEntry ? "pushState" : "replaceState"]({ isFromControl: true }, "", `#${view}`);
  renderView();
}

// Scroll to the open question, or else to the list, and let the keyboard continue from there.
async function revealView() {
  await detailsLoaded;
  const target = document.querySelector("[aria-expanded=true]") ?? getById("questions-title");
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

getById("show").onchange = ({ target }) => {
  const chosen = new URLSearchParams(target.value);
  updateView(Object.fromEntries(FILTER_KEYS.map((key) => [key, chosen.get(key)])));
};
getById("set").onchange = ({ target }) => updateView({ set: target.value });
// A search is one entry in the history, not one for each letter.
getById("search").oninput = ({ target }) => updateView({ search: target.value }, !getView().has("search"));
getById("previous").onclick = getById("next").onclick = ({ target }) => {
  updateView({ page: target.value });
  revealView();
};
getById("grid").onclick = ({ target }) => {
  const clicked = target.closest("button.row");
  if (!clicked) return;
  const top = clicked.getBoundingClientRect().top;
  const page = Number(getById("next").value) - 1;
  updateView({ open: clicked.ariaExpanded === "true" ? "" : clicked.value, page: page > 1 && page });
  // The row is drawn anew, and must stay under the pointer though a question above it has closed.
  const newRow = [...getById("grid").children].find((item) => item.value === clicked.value);
  newRow.focus({ preventScroll: true });
  scrollBy(0, newRow.getBoundingClientRect().top - top);
};
// Unlike hashchange, this also fires for a link to the current address.
addEventListener("popstate", ({ state }) => {
  renderView();
  if (location.hash && !state?.isFromControl) revealView();
});

renderView();
if (location.hash) revealView();
