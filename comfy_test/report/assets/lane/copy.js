// Makes the Copy buttons write to the clipboard.

async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    button.textContent = copyWithExecCommand(text) ? "Copied" : "Not allowed";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** Over plain HTTP, and in some frames, there is no Clipboard API. */
function copyWithExecCommand(text) {
  const supply = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("copy", supply, true);
  const copied = document.execCommand("copy");
  removeEventListener("copy", supply, true);
  return copied;
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target.previousElementSibling.textContent, target);
});
