// A form leads to a new page, which a browser shows from its top. This keeps the row that was acted on under the
// pointer, and keeps the second click of a double click from acting on that page. The pages work without it.
(() => {
  const KEY = "oxide_last_click", DOUBLE_CLICK_MS = 1000, AFTER_LOAD_MS = 300, NEAR_PX = 8, STALE_MS = 30000;
  const controls = (root) => [...root.querySelectorAll(".btn")];
  const rowName = (row) => `${row.closest("section").id} ${row.querySelector(".btn")?.ariaLabel?.replace(/^.*?: /, "")}`;
  const shownAt = Date.now();
  let last = JSON.parse(sessionStorage.getItem(KEY));
  sessionStorage.removeItem(KEY);
  if (last && shownAt - last.at > STALE_MS) last = null;

  const row = last && [...document.querySelectorAll(".oxide tbody tr")].find((each) => rowName(each) === last.row);
  const restored = row && controls(row)[last.index];
  if (restored) {
    scrollBy({ top: restored.getBoundingClientRect().top - last.top, behavior: "instant" });
    if (last.byKeyboard) restored.focus({ preventScroll: true });
  }

  document.addEventListener("click", (event) => {
    const control = event.target.closest(".oxide .btn");
    if (!control) return;

    const byKeyboard = event.detail === 0;
    const isSoon = last && (Date.now() - last.at < DOUBLE_CLICK_MS || Date.now() - shownAt < AFTER_LOAD_MS);
    const isSame = last && (byKeyboard ? control === restored : Math.hypot(event.clientX - last.x, event.clientY - last.y) < NEAR_PX);
    if (isSoon && isSame) return event.preventDefault();
    if (control.matches("form:not([method=post]) *")) return;

    const row = control.closest("tr");
    sessionStorage.setItem(KEY, JSON.stringify({
      at: Date.now(), x: event.clientX, y: event.clientY, byKeyboard, top: control.getBoundingClientRect().top,
      row: row && rowName(row), index: row && controls(row).indexOf(control)
    }));
  }, true);
})();
