"""One node takes its lock twice. The other waits for a thread that holds the lock for a while."""

import threading
import time


class Relocks:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    def __init__(self):
        self.lock = threading.Lock()

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        with self.lock:
            return self.result(image)

    def result(self, image):
        with self.lock:
            return (image,)


class WaitsItsTurn(Relocks):
    def run(self, image):
        other, has_lock = Relocks(), threading.Event()
        threading.Thread(target=WaitsItsTurn.hold, args=(other, has_lock)).start()
        has_lock.wait()
        with self.lock:
            return other.result(image)

    def hold(self, has_lock):
        with self.lock:
            has_lock.set()
            time.sleep(3)


NODE_CLASS_MAPPINGS = {"Relocks": Relocks, "WaitsItsTurn": WaitsItsTurn}
