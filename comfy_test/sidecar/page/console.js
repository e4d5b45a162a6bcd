// Passes on each console.error with the stacks of the errors in it. The frontend catches what a pack's hook throws
// and logs it as `{ error }`, which the browser's own report of the console shows only as "Object".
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

  const log = console.error;
  console.error = function (...values) {
    const line = {
      kind: "error",
      text: values.map(text).filter(Boolean).join(" ").slice(0, LONGEST).toWellFormed(),
      origin: scriptsIn(new Error().stack)[0] ?? "",
    };
    window.__comfyTestTell(JSON.stringify(line));
    return log.apply(this, values);
  };
  Error.stackTraceLimit = 50;
})();
