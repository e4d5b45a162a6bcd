import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { showPanel } from "./panel.js";

async function act(action, details = {}) {
  const response = await api.fetchApi(`/assistant/${action}`, { method: "POST", body: JSON.stringify(details) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

app.registerExtension({
  name: "assistant.panel",
  setup() {
    app.extensionManager.registerSidebarTab({
      id: "assistant",
      icon: "pi pi-sparkles",
      title: "Assistant",
      tooltip: "Assistant",
      type: "custom",
      render: (element) => showPanel(element, act),
    });
  },
});
