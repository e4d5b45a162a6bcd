import { app } from "../../scripts/app.js";

app.registerExtension({ name: "Example.Presets" });
