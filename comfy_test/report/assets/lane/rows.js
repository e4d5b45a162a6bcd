// Draws a log of any length. It is cut into blocks, and only those near the screen hold their lines.
// The others are empty boxes of about the right height, so lines can wrap and need no fixed height.

const BLOCK = 200;
const LINE_HEIGHT = 19;

class Rows {
  #box;
  #lines;
  #blocks = [];
  #filled = new Set();
  #current = -1;
  #pattern = null;

  constructor(box, lines) {
    this.#box = box;
    this.#lines = lines;
    for (let first = 0; first < lines.length; first += BLOCK) {
      const block = box.appendChild(document.createElement("div"));
      block.style.height = `${Math.min(BLOCK, lines.length - first) * LINE_HEIGHT}px`;
      this.#blocks.push(block);
    }
    box.addEventListener("scroll", () => this.#followScroll());
    this.#fillAround(0);
  }

  get current() {
    return this.#current;
  }

  set current(index) {
    this.#markCurrent(false);
    this.#current = index;
    this.#markCurrent(true);
    this.#box.classList.toggle("early", index < 0);
  }

  /** The line that a node of the page is part of, or NaN. */
  indexOf(node) {
    const row = (node instanceof Element ? node : node?.parentElement)?.closest(".line");
    return this.#box.contains(row ?? null) ? Number(row.dataset.index) : NaN;
  }

  /** Scrolls a line to a place from 0, the top, to 1, the bottom; or with no place, only into sight. */
  reveal(index, place) {
    this.#fillAround(Math.floor(index / BLOCK));
    const row = this.#row(index);
    if (!row) return;
    const room = this.#box.clientHeight - row.offsetHeight;
    const least = (top) => Math.min(Math.max(this.#box.scrollTop, top - room), top);
    this.#box.scrollTop = place === undefined ? least(row.offsetTop) : row.offsetTop - room * place;
  }

  highlight(pattern) {
    this.#pattern = pattern;
    for (const number of this.#filled) this.#fill(number);
  }

  #row(index) {
    return this.#blocks[Math.floor(index / BLOCK)]?.children[index % BLOCK];
  }

  #markCurrent(on) {
    this.#blocks[Math.floor(this.#current / BLOCK)]?.classList.toggle("here", on);
    this.#row(this.#current)?.classList.toggle("now", on);
  }

  #followScroll() {
    const { scrollTop, clientHeight, scrollHeight } = this.#box;
    const number = lastWhere(this.#blocks, (block) => block.offsetTop <= scrollTop);
    const top = this.#blocks[number].offsetTop;
    if (!this.#fillAround(number)) return;
    // Filled blocks are taller than was guessed. What the reader is looking at must not move.
    const atEnd = scrollTop + clientHeight >= scrollHeight - 1;
    const moved = atEnd ? this.#box.scrollHeight : this.#blocks[number].offsetTop - top;
    if (moved) this.#box.scrollTop = scrollTop + moved;
  }

  /** Returns whether any block was filled. */
  #fillAround(middle) {
    const near = [middle - 1, middle, middle + 1].filter((number) => this.#blocks[number]);
    const { anchorNode, focusNode } = getSelection();
    for (const number of this.#filled) {
      const block = this.#blocks[number];
      if (near.includes(number) || block.contains(anchorNode) || block.contains(focusNode)) continue;
      block.style.height = `${block.offsetHeight}px`;
      block.replaceChildren();
      this.#filled.delete(number);
    }
    const empty = near.filter((number) => !this.#filled.has(number));
    for (const number of empty) this.#fill(number);
    return empty.length > 0;
  }

  #fill(number) {
    const first = number * BLOCK;
    const rows = this.#lines.slice(first, first + BLOCK).map((line, offset) => this.#draw(line, first + offset));
    this.#blocks[number].replaceChildren(...rows);
    this.#blocks[number].style.height = "";
    this.#filled.add(number);
  }

  #draw({ t, kind, text }, index) {
    const row = document.createElement("div");
    row.classList.add("line", kind);
    row.classList.toggle("now", index === this.#current);
    Object.assign(row.dataset, { index, time: clockText(t) });
    const marked = (part) => Object.assign(document.createElement("mark"), { textContent: part });
    row.append(...(this.#pattern ? text.split(this.#pattern, 101) : []).map((part, i) => (i % 2 ? marked(part) : part)));
    row.append(text.slice(row.textContent.length));
    return row;
  }
}
