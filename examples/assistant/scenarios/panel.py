"""Every click of this pack, so that a renamed button is mended in one place."""


class Panel:
    def __init__(self, site, attempt):
        self._site, self._attempt = site, attempt
        attempt.step("Open the panel")
        site.open().locator(".assistant-tab-button").click()
        self.root = site.page.get_by_role("region", name="Assistant panel")
        self.root.wait_for()
        self.card = self.root.get_by_role("article")
        self._busy = self.root.get_by_role("status")

    def say(self, button, request):
        """Returns the model's whole answer."""
        self._attempt.step(f"{button}: {request}")
        wording = " In few words." if self._site.settings["tone"] == "terse" else ""
        self.root.get_by_label("Request").fill(request + wording)
        self.root.get_by_role("button", name=button, exact=True).click()
        with self._attempt.timer(button.lower()):
            answer = self.root.locator("#answer")
            text = self._attempt.wait_until_idle(
                answer, self._busy, quiet_seconds=0, stall_minutes=2, flag="model-loop"
            )
        if self.error().startswith("The model"):  # Its server's outage says nothing of its answers.
            self._attempt.flag("model-down", self.error())
        return text

    def style_for(self, button, request):
        """The style on the card, or None."""
        self._attempt.text("Answer", self.say(button, request))
        self._attempt.screenshot("Panel", self.root)
        if self._site.fake_model:
            self._attempt.flag("fake-answer")
        if not self.card.is_visible():
            self._attempt.flag("unusable-answer", self.error())
            return None
        return {"name": self.card.get_by_role("heading").inner_text(), "prompt": self.card.locator("p").inner_text()}

    def press(self, control):
        control.click()
        self.settle()

    def settle(self):
        self._busy.wait_for(state="hidden")

    def error(self):
        return self.root.locator("#error").inner_text()

    def names(self):
        return self.root.get_by_role("listitem").all_inner_texts()
