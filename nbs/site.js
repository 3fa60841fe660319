// What every page gets: a way to all of it by the keyboard, and a notebook whose links work once it is downloaded.
"use strict";

// Quarto's folds answer only to the mouse. A section of the sidebar needs one stop, so its arrow gets none.
for (const fold of document.querySelectorAll(".callout-header[data-bs-toggle], .sidebar-item-text[data-bs-toggle]")) {
  fold.tabIndex = 0;
  fold.role = "button";
  fold.removeAttribute("aria-label"); // its title names it better than "Toggle callout"
  fold.addEventListener("keydown", event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    fold.click();
  });
}

// The lists at both sides are narrow, so a name such as `Tokenizer.from_pretrained` may wrap after its dot.
for (const entry of document.querySelectorAll("#TOC a, #quarto-sidebar .menu-text")) {
  entry.innerHTML = entry.innerHTML.replace(/(?<=^\w+\.)(?=\w)/, "<wbr>");
}

document.body.insertAdjacentHTML(
  "afterbegin", '<a class="skip visually-hidden-focusable" href="#quarto-document-content">Skip to the text</a>',
);

// Only the browser knows the site's address, so it is put into the notebook's links here.
async function downloadNotebook(link) {
  const notebook = await (await fetch(link.href)).json();
  const RELATIVE = /(?<=\]\()[\w./-]+\.(html|tar\.gz)/g;
  for (const cell of notebook.cells.filter(cell => cell.cell_type === "markdown")) {
    cell.source = cell.source.map(line => line.replace(RELATIVE, path => new URL(path, link.href)));
  }
  const href = URL.createObjectURL(new Blob([JSON.stringify(notebook, null, 1)], { type: "application/x-ipynb+json" }));
  Object.assign(document.createElement("a"), { href, download: link.pathname.split("/").at(-1) }).click();
}

document.querySelector(".download a[download]")?.addEventListener("click", event => {
  if (location.protocol === "file:") return; // where nothing can be fetched
  event.preventDefault();
  downloadNotebook(event.currentTarget);
});
