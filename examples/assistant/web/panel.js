import { AS_A_STYLE, WITH_TOOLS, ask } from "./model.js";

export async function showPanel(element, act) {
  const root = element.shadowRoot ?? element.attachShadow({ mode: "open" });
  root.innerHTML = await (await fetch(new URL("panel.html", import.meta.url))).text();
  const part = (id) => root.getElementById(id);
  let settings, styles, style, reference;
  let chat = [];

  async function refresh() {
    ({ settings, styles } = await act("state"));
    part("allow-delete").checked = settings.allow_delete;
    part("url").value = settings.url;
    part("styles").replaceChildren(...styles.map(({ name, prompt }) => Object.assign(document.createElement("li"), { textContent: name, title: prompt })));
  }

  async function converse(options) {
    const words = part("request").value;
    const content = reference ? [{ type: "text", text: words }, { type: "image_url", image_url: { url: reference } }] : words;
    chat.push({ role: "user", content });
    const answer = await ask(settings, chat, options, (text) => (part("answer").textContent = text));
    await act("log", { asked: chat, answered: answer });
    chat.push({ role: "assistant", content: answer.content });
    return answer;
  }

  async function invent() {
    part("card").hidden = true;
    style = JSON.parse((await converse(AS_A_STYLE)).content);
    part("name").textContent = style.name;
    part("prompt").textContent = style.prompt;
    part("card").hidden = false;
  }

  const actions = {
    ask() {
      chat = [{ role: "system", content: "You write prompt styles for an image model." }];
      return invent();
    },
    refine: invent,
    async tidy() {
      chat = [{ role: "system", content: `You look after these styles: ${styles.map(({ name }) => name).join(", ")}.` }];
      for (const call of (await converse(WITH_TOOLS)).calls) await act("delete", JSON.parse(call.arguments));
    },
    save: () => act("save", { name: style.name, prompt: style.prompt }),
    "back-up": () => act("back_up"),
    "allow-delete": () => act("configure", { allow_delete: part("allow-delete").checked }),
    url: () => act("configure", { url: part("url").value }),
    async reference() {
      const reader = new FileReader();
      reader.readAsDataURL(part("reference").files[0]);
      await new Promise((resolve) => (reader.onload = resolve));
      reference = reader.result;
    },
  };
  for (const [id, action] of Object.entries(actions)) {
    part(id).addEventListener(part(id).matches("button") ? "click" : "change", async () => {
      part("busy").hidden = false;
      part("error").textContent = "";
      await action().catch((error) => (part("error").textContent = error.message));
      await refresh();
      part("busy").hidden = true;
    });
  }
  await refresh();
  part("panel").hidden = false;
}
