import { app } from "../../scripts/app.js";

app.registerExtension({ name: "seeded.alone", setup() {} });
