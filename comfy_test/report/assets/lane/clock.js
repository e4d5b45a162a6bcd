// A clock that keeps the parts of a view at the same time. Any part can set it.

const SAME_MOMENT = 0.002;

/** The index of the last item for which `reached` holds, or -1. Those for which it holds come first. */
function lastWhere(items, reached) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (reached(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function clockText(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

class Clock {
  time = 0;
  #listeners = [];

  constructor(duration) {
    this.duration = duration;
  }

  /** The listener gets the time, and whether the reader chose it. */
  listen(listener) {
    this.#listeners.push(listener);
  }

  seek(time) {
    this.#set(time, true);
  }

  advance(time) {
    this.#set(time, false);
  }

  #set(time, chosen) {
    this.time = Math.min(Math.max(time, 0), this.duration);
    for (const listener of this.#listeners) listener(this.time, chosen);
  }
}

/** Calls `step` with the seconds since the last frame, until it returns false. */
function everyFrame(step) {
  let before = performance.now();
  requestAnimationFrame(function frame() {
    const now = performance.now();
    if (step((now - before) / 1000)) requestAnimationFrame(frame);
    before = now;
  });
}

function connectScrubber(clock, slider, label) {
  const show = (time) => {
    slider.value = time;
    slider.ariaValueText = clockText(time);
    label.textContent = `${clockText(time)} / ${clockText(clock.duration)}`;
  };
  slider.addEventListener("input", () => clock.seek(slider.valueAsNumber));
  clock.listen(show);
  show(clock.time);
}
