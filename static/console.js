// Conveniences only: every page works without them.
document.documentElement.classList.add("js");

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("q");
  if (event.key === "/" && search && !event.ctrlKey && !event.metaKey && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    search.focus();
    search.select();
  }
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
