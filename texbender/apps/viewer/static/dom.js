// Small helpers for the page. All text goes in as text, never as HTML.

export const byId = (id) => document.getElementById(id);

export function made(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function copyOf(templateId) {
  return byId(templateId).content.cloneNode(true);
}

const drawnFrom = new WeakMap();

/** Gives `parent` a child for each of `items`, unless they are as last time. That keeps the focus and the scroll. */
export function showEach(parent, items, draw) {
  const key = JSON.stringify(items);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  parent.replaceChildren(...items.map(draw));
}

export function showLines(parent, lines) {
  showEach(parent, lines, ({ text, style }) => made("p", { className: style }, text));
}

export function showImage(image, address) {
  if (image.getAttribute("src") !== address) image.src = address;
}

/** Shows either the content of `panel`, or the sentence that stands in for it. */
export function showContent(panel, hasContent) {
  panel.querySelector(":scope > .empty").hidden = hasContent;
  panel.querySelector(":scope > .content").hidden = !hasContent;
}

export function isShown(element) {
  return element.getClientRects().length > 0;
}

/** Works the tabs in `list`, which keep their choice over a reload. Returns a function that chooses a panel by its id. */
export function tabs(list, onChange) {
  const buttons = [...list.children];
  const panelOf = (button) => button.getAttribute("aria-controls");

  function mark(id) {
    for (const button of buttons) {
      const isChosen = panelOf(button) === id;
      button.setAttribute("aria-selected", isChosen);
      button.tabIndex = isChosen ? 0 : -1;
      byId(panelOf(button)).hidden = !isChosen;
    }
  }

  function choose(id) {
    mark(id);
    sessionStorage.setItem(list.id, id);
    onChange(id);
  }

  for (const button of buttons) button.onclick = () => choose(panelOf(button));
  list.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const usable = buttons.filter((button) => !button.hidden);
    const next = step && usable.at((usable.indexOf(event.target) + step) % usable.length);
    next?.focus();
    next?.click();
  };
  const stored = buttons.find((button) => !button.hidden && panelOf(button) === sessionStorage.getItem(list.id));
  mark(panelOf(stored ?? buttons[0]));
  return choose;
}
