// A log that follows a clock, and sets it when a line is chosen. It can be searched and copied.

let parsedLines;

/** Every line of the run. The overview needs none, so they are parsed when another view first does. */
function runLines() {
  parsedLines ??= JSON.parse(document.getElementById("lines").textContent).map(([n, t, kind, text]) => ({ n, t, kind, text }));
  return parsedLines;
}

class Terminal {
  #lines;
  #clock;
  #rows;
  #following = true;
  #choosing = false;

  constructor(element, lines, clock) {
    const box = element.querySelector(".lines");
    [this.#lines, this.#clock, this.#rows] = [lines, clock, new Rows(box, lines)];
    clock.listen((time, chosen) => this.#follow(time, chosen));
    box.addEventListener("click", ({ target }) => {
      const index = this.#rows.indexOf(target);
      if (index >= 0 && getSelection().isCollapsed) this.choose(index);
    });
    box.addEventListener("keydown", (event) => this.#onKey(event));
    box.addEventListener("copy", (event) => this.#onCopy(event));
    // A reader who scrolls away is left there, until the next seek.
    for (const type of ["wheel", "touchmove", "pointerdown"]) {
      box.addEventListener(type, () => (this.#following = false), { passive: true });
    }
    element.querySelector("[data-copy-lines]").addEventListener("click", ({ target }) => copy(this.#text(), target));
    this.#connectSearch(element.querySelector(".tools"));
  }

  get current() {
    return this.#lines[this.#rows.current];
  }

  /** Sets the clock to a line's time. `place` is where to scroll it to, as for Rows.reveal. */
  choose(index, place) {
    if (!this.#lines[index]) return;
    this.#rows.current = index;
    this.#choosing = true;
    this.#clock.seek(this.#lines[index].t);
    this.#choosing = false;
    this.#rows.reveal(index, place);
  }

  showEnd() {
    this.#rows.reveal(this.#lines.length - 1, 1);
  }

  #follow(time, chosen) {
    this.#following ||= chosen;
    // Many lines can share a moment. The line that the reader chose stays selected.
    if (this.#choosing) return;
    const index = lastWhere(this.#lines, (line) => line.t <= time + SAME_MOMENT);
    if (index === this.#rows.current && !chosen && index >= 0) return;
    this.#rows.current = index;
    if (this.#following) this.#rows.reveal(Math.max(index, 0), 0.85);
  }

  #onKey(event) {
    const [now, last] = [this.#rows.current, this.#lines.length - 1];
    const index = { ArrowDown: now + 1, ArrowUp: now - 1, Home: 0, End: last }[event.key];
    if (index === undefined || event.shiftKey) return;
    event.preventDefault();
    this.choose(index);
  }

  /** Copies a long selection from the data, because it spans lines that are not drawn. */
  #onCopy(event) {
    const { anchorNode, focusNode } = getSelection();
    const [from, to] = [anchorNode, focusNode].map((node) => this.#rows.indexOf(node)).sort((a, b) => a - b);
    if (!(to - from > BLOCK)) return;
    event.clipboardData.setData("text/plain", this.#text(from, to + 1));
    event.preventDefault();
  }

  #text(from, to) {
    return this.#lines.slice(from, to).map((line) => line.text).join("\n");
  }

  #connectSearch(tools) {
    const [input, count] = [tools.querySelector("input"), tools.querySelector("output")];
    let [matches, at] = [[], 0];
    const step = (by) => {
      at = (at + by + matches.length) % matches.length || 0;
      count.value = matches.length ? `${at + 1} of ${matches.length}` : input.value && "no match";
      this.choose(matches[at], 0.5);
    };
    input.addEventListener("input", () => {
      const pattern = input.value && new RegExp(`(${input.value.replace(/[^\w\s]/g, "\\$&")})`, "i");
      [matches, at] = [[], 0];
      if (pattern) for (const [index, line] of this.#lines.entries()) if (pattern.test(line.text)) matches.push(index);
      this.#rows.highlight(pattern);
      step(0);
    });
    input.addEventListener("keydown", (event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1));
    for (const button of tools.querySelectorAll("[data-step]")) {
      button.addEventListener("click", () => step(Number(button.dataset.step)));
    }
  }
}
