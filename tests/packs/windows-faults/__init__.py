"""Each way works on Linux. The tests give each a workflow."""

import ctypes
import os
import re
import signal
import time

import folder_paths


def writes_text():
    with open(os.path.join(folder_paths.get_temp_directory(), "styles.txt"), "w") as file:
        file.write("水彩")


def cuts_at_slash():
    return __file__.split("/")[-2]


def path_as_pattern():
    return re.sub(os.path.dirname(__file__), "", __file__)


def colon_in_a_name():
    open(os.path.join(folder_paths.get_temp_directory(), "ready? 12:30.txt"), "wb").close()


def writes_to_tmp():
    open("/tmp/scratch.bin", "wb").close()


def sets_an_alarm():
    signal.alarm(0)


def removes_an_open_file():
    with open(os.path.join(folder_paths.get_temp_directory(), "open.bin"), "wb") as file:
        os.remove(file.name)


def prints_an_emoji():
    print("done 🎨")


def hangs_on_windows():
    while os.name == "nt":
        time.sleep(1)


def crashes_on_windows():
    if os.name == "nt":
        import faulthandler

        faulthandler._read_null()


def asks_for_what_wine_lacks():
    if os.name == "nt":
        ctypes.WinDLL("directml.dll")


class OnWindows:
    RETURN_TYPES = ()
    FUNCTION = "run"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"way": ("STRING", {"default": "prints_an_emoji"})}}

    def run(self, way):
        os.makedirs(folder_paths.get_temp_directory(), exist_ok=True)
        globals()[way]()
        return {"ui": {"text": [way]}}


NODE_CLASS_MAPPINGS = {"OnWindows": OnWindows}
