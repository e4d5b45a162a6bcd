// Reports each console.error to the sidecar, with the stacks of the errors in it. The frontend catches what a pack's
// hook throws and logs it as `{ error }`, which the browser's own console events show only as "Object". This script
// also reports two kinds of console.warn. One is a deprecation, with the stack that shows who caused it. The other is a
// caught error: newer frontends log in that way what a listener such as onExecuted throws. Each alert is
// reported too, with its stack.
(() => {
  if (window !== window.top) return;
  const LONGEST = 8000;
  const scriptsIn = (stack) => stack.match(/https?:\/\/[^\s)]+?(?=:\d+:\d+)/g) ?? [];

  function text(value) {
    const error = value instanceof Error ? value : value?.error;
    if (error instanceof Error) return error.stack?.includes(error.message) ? error.stack : `${error}\n${error.stack}`;
    if (typeof error === "string") return error;
    return value !== null && typeof value === "object" ? "" : String(value);
  }

  function report(kind, words, origin) {
    const doing = window.__comfyTest?.parts.doing;
    window.__comfyTestTell(JSON.stringify({ kind, text: words.slice(0, LONGEST).toWellFormed(), origin, ...doing }));
  }

  const { error, warn } = console;
  console.error = (...values) => {
    report("error", values.map(text).filter(Boolean).join(" "), scriptsIn(new Error().stack)[0] ?? "");
    return error.apply(console, values);
  };
  console.warn = (...values) => {
    const words = values.map((value) => (value instanceof Error ? value.message : typeof value === "string" ? value : ""));
    const notice = words.findLast((each) => /deprecat/i.test(each));
    const caught = values.find((value) => value instanceof Error);
    if (notice) {
      const { stack } = new Error();
      report("deprecation", `${notice.replaceAll("%c", "").split("\n")[0]}\n${stack}`, scriptsIn(stack)[0] ?? "");
    } else if (caught) {
      report("caught", text(caught), scriptsIn(new Error().stack)[0] ?? "");
    }
    return warn.apply(console, values);
  };
  const { alert } = window;
  window.alert = (words) => {
    report("alert", `${String(words).replaceAll("\n", " ")}\n${new Error().stack}`, "");
    return alert.call(window, words);
  };
  Error.stackTraceLimit = 50;
})();
