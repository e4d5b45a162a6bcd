// The install replay: the whole run's log as a terminal that plays.

/** `n` is the number of the event to open at. Without one it opens at the end, with every line visible. */
function openReplay(view, n) {
  const lines = runLines();
  const clock = new Clock(lines.at(-1).t);
  const terminal = new Terminal(view.querySelector(".log"), lines, clock);
  const lineOf = (event) => lastWhere(lines, (line) => line.n < event) + 1;
  connectScrubber(clock, view.querySelector(".transport input"), view.querySelector(".transport [data-time]"));
  connectPlaying(clock, view);
  connectChapters(clock, view, terminal, (event) => terminal.choose(lineOf(event), 0));

  // A chapter is read from its heading down, and a finding from what led up to it.
  const index = Math.min(n >= 0 ? lineOf(n) : Infinity, lines.length - 1);
  terminal.choose(index, ["level", "chapter"].includes(lines[index].kind) ? 0 : 0.85);
}

function connectPlaying(clock, view) {
  const [button, speed] = [view.querySelector("[data-play]"), view.querySelector(".transport select")];
  let playback = null;
  const set = (playing) => {
    playback = playing ? Symbol() : null;
    button.textContent = playing ? "Pause" : "Play";
    view.querySelector(".replay").classList.toggle("playing", playing);
  };
  button.addEventListener("click", () => {
    set(!playback);
    if (!playback) return;
    clock.seek(clock.time < clock.duration ? clock.time : 0);
    const started = playback;
    everyFrame((seconds) => {
      if (playback !== started || !button.isConnected) return false;
      clock.advance(clock.time + seconds * speed.value);
      if (clock.time >= clock.duration) set(false);
      return true;
    });
  });
  // A reader who searches wants the match to stay visible.
  view.querySelector(".tools input").addEventListener("input", () => set(false));
}

function connectChapters(clock, view, terminal, open) {
  const list = view.querySelector(".chapters");
  const buttons = [...list.children];
  let marked;
  for (const button of buttons) button.addEventListener("click", () => open(Number(button.dataset.line)));
  clock.listen(() => {
    const button = buttons[lastWhere(buttons, ({ dataset }) => dataset.line <= terminal.current?.n)];
    if (button === marked) return;
    marked?.removeAttribute("aria-current");
    marked = button;
    if (!button) return;
    button.setAttribute("aria-current", "true");
    list.scrollTo(button.offsetLeft - (list.clientWidth - button.offsetWidth) / 2, button.offsetTop - list.clientHeight / 2);
  });
}
