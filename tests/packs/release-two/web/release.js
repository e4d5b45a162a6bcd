import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "release.two",
  nodeCreated(node) {
    // This widget is in no definition, and it takes the place of the first saved value.
    if (node.comfyClass === "RelScripted") {
      node.addWidget("number", "zoom", 1, () => {});
      node.widgets.unshift(node.widgets.pop());
    }
  },
  // The two widgets have swapped places, and this puts the values of an earlier release right.
  beforeRegisterNodeDef(type, definition) {
    if (definition.name !== "RelMigrated") return;
    type.prototype.onSerialize = (saved) => {
      saved.properties = { ...saved.properties, swapped: true };
    };
    type.prototype.onConfigure = function (saved) {
      if (saved.properties?.swapped || !saved.widgets_values) return;
      [this.widgets[1].value, this.widgets[0].value] = saved.widgets_values;
    };
  },
});
