"""A user's YAML file, or one line on why it can't be read."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from comfy_test.errors import ConfigError

MAX_YAML_BYTES = 2**20


def read_yaml(file: Path) -> Any:
    """Every scalar is text, so that `python: 3.10` is not 3.1."""
    try:
        if file.stat().st_size > MAX_YAML_BYTES:
            raise ConfigError(f"{file} is over {MAX_YAML_BYTES >> 20} MiB, which no such file is.")
        return yaml.load(file.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise ConfigError(f"{file} can't be read: {error.strerror}.") from None
    except yaml.reader.ReaderError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise ConfigError(f"{file} is not valid YAML: it is nested too deeply.") from None
