import json

import requests


def setup(site):
    if site.fake_model:
        site.post("assistant/configure", {"url": site.fake_model.url, "model": "fake"})
    site.post("assistant/configure", {"allow_delete": False})
    state = site.post("assistant/state", {})
    url, model = state["settings"]["url"], state["settings"]["model"]
    site.find_fake_model(url)
    site.fact("extension", state["version"])
    site.fact("model", model)
    # A model's first answer waits for it to load, which is no test's time.
    greeting = {"model": model, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    try:
        requests.post(f"{url}/chat/completions", json=greeting, timeout=600).raise_for_status()
    except requests.RequestException:
        site.refuse(f"no model answers at {url}. Start it, or turn fakeModel on.")


def teardown(site):
    site.post("free", {"unload_models": True})


def ai_calls(site, folder):
    """Every call to the model that the extension logged during the attempt."""
    last = max((call["number"] for call in site.post("assistant/calls", {})), default=0)
    yield
    if calls := site.post("assistant/calls", {"after": last}):
        told = [f"## Asked\n\n{c['asked'][-1]['content']}\n\n## Answered\n\n{c['answered']}\n" for c in calls]
        (folder / "calls.md").write_text("\n".join(told), "utf-8")
        (folder / "calls.json").write_text(json.dumps(calls, indent=2), "utf-8")


def styles(site):
    return "\n".join(f"{each['name']}: {each['prompt']}" for each in site.post("assistant/state", {})["styles"])
