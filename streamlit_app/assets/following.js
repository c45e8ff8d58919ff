// Brings a page up to date when that disturbs nobody, and keeps open what the person opened.
if (!window.testyardFollows) {
  window.testyardFollows = true;
  const on = (name, listener) => document.addEventListener(name, listener, true);
  const LISTS = ".stMain :is([class*='st-key-rows-'], tbody)";
  const OPENED = "[data-testid=stPopoverBody], [role=menu], [role=listbox], [role=dialog]";

  // A pointer that rests where it last clicked is aimed at nothing.
  let clicked = null;
  let aimedUntil = 0;
  on("pointerup", (event) => ([clicked, aimedUntil] = [event, 0]));
  on("pointermove", (event) => {
    if (clicked && Math.hypot(event.x - clicked.x, event.y - clicked.y) < 8) return;
    clicked = null;
    if (event.pointerType === "touch") aimedUntil = Date.now() + 2000;
    else if (event.target.closest(LISTS)) aimedUntil = Infinity;
    else aimedUntil = event.target.closest("a, button, summary") ? Date.now() + 2000 : 0;
  });
  on("pointerout", (event) => event.relatedTarget || (aimedUntil = 0));

  let typedIn = null;
  on("input", (event) => (typedIn = event.target.matches("[type=checkbox]") ? null : event.target));
  on("keydown", (event) => event.key === "Enter" && event.target.matches("input") && (typedIn = null));

  const busy = () =>
    document.hidden ||
    Date.now() < aimedUntil ||
    typedIn === document.activeElement ||
    getSelection().type === "Range" ||
    [...document.querySelectorAll(OPENED)].some((each) => each.checkVisibility());

  const pressed = new WeakSet();
  setInterval(() => {
    const button = document.querySelector(".st-key-following button");
    if (!button || pressed.has(button) || busy()) return;
    pressed.add(button);
    button.click();
  }, 200);

  // Streamlit replaces a block of HTML whole. A fold is known again by its words, and its place among its like.
  const folds = () => {
    const seen = new Map();
    return [...document.querySelectorAll(".stHtml details")].map((fold) => {
      const words = fold.firstElementChild.textContent;
      seen.set(words, (seen.get(words) ?? 0) + 1);
      return [`${location.href} ${seen.get(words)} ${words}`, fold];
    });
  };
  const nameOf = (fold) => folds().find(([, each]) => each === fold)?.[0];
  const scrolled = new Map();
  on("toggle", ({ target }) => {
    const name = nameOf(target);
    if (!target.open) scrolled.delete(name);
    else if (name && !scrolled.has(name)) scrolled.set(name, 0);
  });
  on("scroll", ({ target }) => {
    if (target.matches?.("details > .output")) scrolled.set(nameOf(target.parentElement), target.scrollTop);
  });
  const known = new WeakSet();
  new MutationObserver(() => {
    for (const [name, fold] of scrolled.size ? folds() : []) {
      if (!known.has(fold) && scrolled.has(name)) {
        fold.open = true;
        fold.lastElementChild.scrollTop = scrolled.get(name);
      }
      known.add(fold);
    }
  }).observe(document.body, { childList: true, subtree: true });
}
