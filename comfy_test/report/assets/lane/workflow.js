// A workflow's page: the video, the logs, the running node and the graphs, on one clock.

function openWorkflow(view, name) {
  connectPicker(view, name);
  for (const wipe of view.querySelectorAll(".wipe")) {
    wipe.addEventListener("input", ({ target }) => wipe.style.setProperty("--edge", `${target.value}%`));
  }
  const source = view.querySelector("script");
  if (!source) return; // The workflow never ran.
  const attempt = JSON.parse(source.textContent);
  const clock = new Clock(attempt.seconds);
  const video = view.querySelector(".player video");
  if (video) connectVideo(clock, video);
  connectScrubber(clock, view.querySelector(".timeline input"), view.querySelector(".timeline [data-time]"));
  connectTimeline(clock, view, attempt);

  const all = runLines();
  const lines = all
    .slice(lastWhere(all, ({ n }) => n < attempt.first) + 1, lastWhere(all, ({ n }) => n <= attempt.last) + 1)
    .map((line) => ({ ...line, t: Math.min(line.t - attempt.zero, attempt.seconds) }));
  // Most nodes print nothing, and what one does print reads better under its name.
  const headings = attempt.spans.map(([t, , id, node]) => ({ t, kind: "chapter", text: `${node} #${id}` }));
  const logged = [...lines.filter(({ kind }) => kind !== "browser"), ...headings].sort((a, b) => a.t - b.t);
  const log = new Terminal(view.querySelector(".log"), logged, clock);
  if (attempt.failed) log.showEnd();
  const browser = view.querySelector(".console");
  if (browser) new Terminal(browser, lines.filter(({ kind }) => kind === "browser"), clock);
}

function connectPicker(view, name) {
  view.querySelector("[data-picker]")?.append(document.getElementById("picker").content.cloneNode(true));
  const picker = view.querySelector("[data-picker] select");
  if (!picker) return;
  picker.value = name;
  picker.addEventListener("change", () => (location.hash = picker.value));
}

function connectVideo(clock, video) {
  // After a seek the video reports the time that it was sent to, which must not move the clock.
  const follow = () => {
    const sentTo = Math.min(clock.time, video.duration);
    if (Math.abs(video.currentTime - sentTo) > SAME_MOMENT) clock.advance(video.currentTime);
    return !video.paused;
  };
  video.addEventListener("play", () => everyFrame(follow));
  for (const type of ["seeking", "timeupdate"]) video.addEventListener(type, follow);
  clock.listen((time, chosen) => chosen && (video.currentTime = time));
}

/** Returns the value at a time, interpolated between the points. */
function heightAt(points, time) {
  const index = lastWhere(points, ([at]) => at <= time);
  const [[t0, from], [t1, to]] = [points[index] ?? points[0], points[index + 1] ?? points[index]];
  return t1 > t0 ? from + ((to - from) * (time - t0)) / (t1 - t0) : from;
}

function connectTimeline(clock, view, { spans, graphs }) {
  const [playhead, running] = [view.querySelector(".playhead"), view.querySelector("[data-running]")];
  const values = view.querySelectorAll("[data-value]");
  const rows = new Map([...view.querySelectorAll("[data-node]")].map((row) => [row.dataset.node, row]));
  let marked;
  const show = (time) => {
    playhead.style.left = `${(100 * time) / clock.duration}%`;
    for (const [i, points] of graphs.entries()) values[i].textContent = heightAt(points, time).toFixed(2);
    const [, end, id, node] = spans[lastWhere(spans, ([start]) => start <= time)] ?? [];
    const idle = spans.length ? "Queued" : "No node ran";
    running.textContent = id === undefined ? idle : `${time > end ? "After" : "Running"} ${node} #${id}`;
    marked?.removeAttribute("aria-current");
    marked = rows.get(id);
    marked?.setAttribute("aria-current", "true");
  };
  for (const button of view.querySelectorAll("[data-seek]")) {
    button.addEventListener("click", () => clock.seek(Number(button.dataset.seek)));
  }
  clock.listen(show);
  show(0);
}
