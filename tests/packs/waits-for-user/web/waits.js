import { api } from "../../scripts/api.js";

api.addEventListener("waits.question", () => {
  const button = document.body.appendChild(document.createElement("button"));
  button.onclick = () => api.fetchApi("/waits/answer", { method: "POST" });
});
