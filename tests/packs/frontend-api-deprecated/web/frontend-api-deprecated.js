import { $el } from "../../scripts/ui.js";

export const badge = () => $el("span");
