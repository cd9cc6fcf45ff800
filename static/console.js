// Conveniences only: every page works without them.
document.documentElement.classList.add("js");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.closest("input:not([type=radio]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const search = document.getElementById("q");
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (event.key === "j" || event.key === "k") {
    const links = [...document.querySelectorAll("tbody tr")].map((row) => row.querySelector("a")).filter(Boolean);
    const at = links.findIndex((link) => link.closest("tr").contains(event.target));
    links[at < 0 ? 0 : at + (event.key === "j" ? 1 : -1)]?.focus();
  }
});

// Tab starts from the verdict, or else from the page's content.
document.addEventListener("DOMContentLoaded", () => {
  if (location.hash || document.querySelector("[autofocus]")) return;
  const start = document.querySelector(".verdict") ?? document.querySelector("main");
  start.tabIndex = -1;
  start.focus({ preventScroll: true });
});

// A complaint about a field is out of date once the field changes.
document.addEventListener("input", ({ target }) => {
  if (!target.ariaInvalid) return;
  target.ariaInvalid = null;
  target.closest(".field")?.querySelector(".wrong")?.remove();
  document.querySelector(`[role=alert]:has(a[href="#${target.id}"])`)?.style.setProperty("visibility", "hidden");
});

document.addEventListener("click", async (event) => {
  // The identifier itself copies too, unless part of it is being selected.
  const button = event.target.closest("button.copy") ?? event.target.closest("span.id:has(+ .copy)")?.nextElementSibling;
  if (!button || (button !== event.target && !getSelection().isCollapsed)) return;
  const source = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(source.textContent.trim());
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), 1200);
  } catch {
    getSelection().selectAllChildren(source);
  }
});

// Keeps "what will happen" in step with the form, by asking the server for the same preview as the button does.
let newestPreview = 0;
async function preview(fields) {
  const form = fields?.closest("form");
  if (!form) return;
  const mine = ++newestPreview;
  const reply = await fetch("?preview=1", { method: "POST", body: new URLSearchParams(new FormData(form)) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const id of ["effects", "submit"]) {
    const fresh = page.getElementById(id);
    if (fresh && mine === newestPreview) document.getElementById(id).replaceChildren(...fresh.childNodes);
  }
}
document.addEventListener("input", (event) => preview(event.target.closest("[data-previews]")));
addEventListener("pageshow", () => {
  // Going back restores what was typed, but not its preview.
  if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") preview(document.querySelector("[data-previews]"));
});

// An export takes the filters as they stand on the screen, sent or not.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[id^=export-]");
  const filters = document.querySelector("form.filters");
  if (!link || !filters) return;
  const address = new URL(link.href);
  for (const [name, value] of new FormData(filters)) address.searchParams.set(name, value);
  link.href = address;
});
