// Files that are chosen or dropped, whole folders included, as lists of {path, file}.

const isHidden = (path) => path.split("/").some((name) => name.startsWith("."));

async function filesIn(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await new Promise((...ends) => entry.file(...ends)) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const some = await new Promise((...ends) => reader.readEntries(...ends)); // a hundred at a time
    if (!some.length) return found;
    for (const inner of some) found.push(...(await filesIn(inner)));
  }
}

async function dropped(transfer) {
  // The items can be read only during the event.
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const lists = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    return entry?.isDirectory ? filesIn(entry) : [{ path: file.name, file }];
  });
  return (await Promise.all(lists)).flat();
}

export function onChoice(input, take) {
  input.onchange = () => {
    const files = [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
    input.value = ""; // so that the same file can be chosen again
    if (files.length) take(files.filter(({ path }) => !path.includes("/") || !isHidden(path)));
  };
}

/** Hands `take` whatever is dropped on `box`, or chosen with a file input inside it. */
export function onFiles(box, take) {
  box.ondragover = () => box.classList.add("over");
  box.ondragleave = () => box.classList.remove("over");
  box.ondrop = (event) => {
    box.classList.remove("over");
    take(dropped(event.dataTransfer));
  };
  for (const input of box.querySelectorAll("[type=file]")) onChoice(input, take);
}

// A file that misses its box would otherwise take the page's place.
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  event.dataTransfer.dropEffect = event.target.closest?.(".drop") ? "copy" : "none";
});
addEventListener("drop", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
