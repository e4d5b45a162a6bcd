import pytest

from tests.e2e.harness import wheel


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Tiny releases that stand for heavy ones. Like the real desktop opencv, this one links to libGL."""
    folder = tmp_path_factory.mktemp("wheels")
    desktop = 'import ctypes\n\nctypes.CDLL("libGL.so.1")\n'
    wheel(folder, "torch", "0.0.1", {"torch/__init__.py": ""})
    wheel(folder, "numpy", "0.0.1", {"numpy/__init__.py": ""})
    wheel(folder, "opencv-python", "0.0.1", {"cv2/__init__.py": desktop})
    wheel(folder, "opencv-contrib-python", "0.0.1", {"cv2/__init__.py": f"{desktop}ximgproc = None\n"})
    return {"COMFY_LOCAL_WHEELS": folder}
