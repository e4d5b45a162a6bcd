import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "OnlyByExercise.Handled",
  beforeRegisterNodeDef(type, definition) {
    if (definition.name === "Forgetful") {
      type.prototype.onConfigure = function () {
        this.widgets[0].value = 1;
      };
    }
    if (definition.name === "Unremovable") {
      type.prototype.onRemoved = function () {
        this.panel.remove();
      };
    }
  },
});
