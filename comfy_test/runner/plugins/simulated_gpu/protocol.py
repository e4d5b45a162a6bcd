"""The file names and the exceptions that the runner and the plugin share. This module must not import torch."""

SETTINGS, RECORD = "settings.json", "record.jsonl"


class MixedDevicesError(RuntimeError):
    """Raised when one operation gets tensors of the device and of the CPU, and CUDA would refuse that."""


class GeneratorDeviceError(RuntimeError):
    """Raised when a generator is not on the device of the tensor that it is to fill."""


class MismatchedDtypesError(RuntimeError):
    """Raised when an operation refuses the 16-bit dtypes of its tensors, and would accept float32."""


class NumpyConversionError(TypeError):
    """Raised when a tensor that is on the device, or is bfloat16, is converted to a NumPy array."""


class NotSimulatedError(RuntimeError):
    """Raised for something that only a real GPU can do. The message names that thing."""
