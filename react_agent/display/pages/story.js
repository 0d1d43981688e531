const parts = [...document.querySelectorAll("main > :not(div.ra-trace), main > div.ra-trace > *")];
const steps = parts.filter((part) => part.matches(".ra-step"));
const nav = document.querySelector("nav");
const glossary = document.getElementById("glossary");
const MARGIN = 16;
let current = 0;

const getViewportBottom = () => nav.getBoundingClientRect().top - MARGIN;

// A step includes the elements that precede it, such as a heading or a definition.
const getFirstPart = (step) => parts[parts.indexOf(steps[step - 1]) + 1];

// Align `last`'s bottom with the nav bar, or `first`'s top with the viewport if that is nearer.
const getScrollDistance = (first, last) => Math.min(
  last.getBoundingClientRect().bottom - getViewportBottom(),
  first.getBoundingClientRect().top - MARGIN,
);

function showStep(stepIndex) {
  current = Math.max(0, Math.min(steps.length - 1, stepIndex));
  const last = current === steps.length - 1 ? parts.length - 1 : parts.indexOf(steps[current]);
  const first = parts.findLastIndex((part, index) => index <= last && part.matches("header"));
  parts.forEach((part, index) => {
    part.classList.toggle("concealed", index < first || index > last);
    part.classList.toggle("current", part === steps[current]);
  });
  document.getElementById("position").value = `${current + 1} / ${steps.length}`;
  history.replaceState(null, "", `#step=${current + 1}`);
  scrollBy(0, getScrollDistance(getFirstPart(current), parts[last]));
  // Focus follows the step, so that Tab reaches its fold, and an earlier fold gets no more keys.
  if (!nav.contains(document.activeElement)) {
    getFirstPart(current).tabIndex = -1;
    getFirstPart(current).focus({ preventScroll: true });
  }
}

// Scroll through overflowing content, such as an open <details>, before changing step.
function scrollPage(direction) {
  const top = getFirstPart(current).getBoundingClientRect().top;
  const overflow = direction > 0 ? steps[current].getBoundingClientRect().bottom - getViewportBottom() : -top;
  const previousScrollY = scrollY;
  if (overflow > MARGIN) scrollBy(0, direction * Math.min(overflow, 0.85 * getViewportBottom()));
  if (scrollY === previousScrollY) showStep(current + direction);
}

// Page Up and Page Down are what a presenter's clicker sends.
const KEYS = {
  ArrowRight: () => showStep(current + 1),
  ArrowLeft: () => showStep(current - 1),
  PageDown: () => scrollPage(1),
  PageUp: () => scrollPage(-1),
  " ": (event) => scrollPage(event.shiftKey ? -1 : 1),
  Home: () => showStep(0),
  End: () => showStep(Infinity),
};

addEventListener("keydown", (event) => {
  if (glossary.matches(":popover-open")) return;
  // Space opens a closed fold, then scrolls through it. Enter closes it.
  const targetsControl = event.key === " " && event.target.closest("button, :not([open]) > summary");
  if (event.key in KEYS && !targetsControl && !event.altKey && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    KEYS[event.key](event);
  }
});

// A control that was clicked with a pointer must not take the next Space.
addEventListener("click", (event) => event.detail && event.target.closest("button, summary")?.blur());

for (const fold of document.querySelectorAll("details")) {
  const card = fold.closest(".ra-line");
  fold.ontoggle = () => fold.open && scrollBy(0, Math.max(0, getScrollDistance(card, card)));
}

// The glossary lists the definitions that the steps introduce.
const definitions = [...document.querySelectorAll(".ra-term")].map((term) => term.cloneNode(true));
glossary.append(...definitions.sort((a, b) => a.textContent.localeCompare(b.textContent)));
document.getElementById("open-glossary").hidden = !definitions.length;
glossary.ontoggle = (event) => event.newState === "open" && glossary.focus(); // so that keys scroll it

function showStepFromUrl() {
  const lessonStep = steps.findIndex((step) => step.id && `#${step.id}` === location.hash);
  const stepNumber = parseInt(new URLSearchParams(location.hash.slice(1)).get("step")) || 1;
  showStep(lessonStep < 0 ? stepNumber - 1 : lessonStep);
}

document.getElementById("back").onclick = () => showStep(current - 1);
document.getElementById("next").onclick = () => showStep(current + 1);
history.scrollRestoration = "manual";
addEventListener("hashchange", showStepFromUrl);
showStepFromUrl();
