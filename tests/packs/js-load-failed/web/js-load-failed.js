import { app } from "../../scripts/app.js";
import { colours } from "./absent.js";

app.registerExtension({ name: "seeded.unloadable", colours });
