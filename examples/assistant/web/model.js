// Asks an OpenAI-style model, and hands over its text as it comes.
const text = { type: "string" };
const only = (properties) => ({ type: "object", properties, required: Object.keys(properties), additionalProperties: false });

export const AS_A_STYLE = {
  response_format: { type: "json_schema", json_schema: { name: "style", schema: only({ name: text, prompt: text }) } },
};
export const WITH_TOOLS = {
  tools: [{ type: "function", function: { name: "delete_style", parameters: only({ name: text }) } }],
};

function unreachable() {
  throw new Error("The model can't be reached.");
}

export async function ask(settings, messages, options, onText) {
  const response = await fetch(`${settings.url}/chat/completions`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ model: settings.model, messages, stream: true, ...options }),
  }).catch(unreachable);
  if (!response.ok) throw new Error(`The model answered ${response.status}.`);
  const answer = { content: "", calls: [] };
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  const read = () => reader.read().catch(unreachable);
  for (let part = await read(); !part.done; part = await read()) {
    const lines = (unfinished + part.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: {"))) {
      const delta = JSON.parse(line.slice("data: ".length)).choices[0]?.delta ?? {};
      answer.content += delta.content ?? "";
      for (const call of delta.tool_calls ?? []) {
        answer.calls[call.index] ??= { name: call.function.name, arguments: "" };
        answer.calls[call.index].arguments += call.function.arguments ?? "";
      }
      onText(answer.content);
    }
  }
  return answer;
}
