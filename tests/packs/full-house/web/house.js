import { app } from "../../scripts/app.js";

window.houseState = {};
app.registerExtension({ name: "fullhouse.main" });
