"""Reads a checkpoint's quantization settings."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .validation import CheckpointError

T = TypeVar("T")

# For GPTQ and AWQ, these take precedence over config.json, in this order.
_OWN_FILES = ("quantize_config.json", "quant_config.json")
_MODELOPT_FILE = "hf_quant_config.json"
SETTING_FILES = (*_OWN_FILES, _MODELOPT_FILE)
MAX_JSON_BYTES = 1 << 28
_METHOD_ALIASES = {
    "auto_round": "auto-round",
    "intel/auto-round": "auto-round",
    "compressed_tensors": "compressed-tensors",
    "modelopt_fp4": "modelopt",
}
_KINDS = {bool: "true or false", int: "an integer", str: "a string", dict: "an object"}


@dataclass(frozen=True)
class Config:
    """A JSON object whose errors name `source` and the key.

    A setting may go by several `keys`, of which the first that is present and not null
    counts. It is required unless it has a default.
    """

    source: str
    values: Mapping[str, Any]

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def get(self, *keys: str, kind: type[T], default: T | None = None) -> T:
        key = self._first(keys)
        value: Any = self.values[key] if self.has(key) else default
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not kind:
            raise self.error(key, _KINDS[kind])
        return value

    def choice(self, *keys: str, among: Collection[T], default: T | None = None) -> T:
        """The one of `among` that the setting equals, in any case."""
        key = self._first(keys)
        value = self.values[key] if self.has(key) else default
        for option in among:
            if _fold_case(option) == _fold_case(value):
                return option
        raise self.error(key, " or ".join(json.dumps(option) for option in among))

    def strings(self, key: str) -> list[str]:
        value = self.values.get(key)
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise self.error(key, "a list of strings")
        return value

    def sizes(self, key: str) -> tuple[int, int]:
        """The shape of a block, written as [128, 64] or "128x64"."""
        value = self.values.get(key)
        text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
        if not (match := re.fullmatch(r"([1-9]\d{,8})(?:\.0)?x([1-9]\d{,8})(?:\.0)?", text)):
            raise self.error(key, "two positive sizes")
        return int(match[1]), int(match[2])

    def version(self, key: str, prefix: str = "") -> tuple[int, ...]:
        """The major and minor version that follow `prefix` in the setting, or () if none do."""
        is_list = isinstance(self.values.get(key), list)
        text = " ".join(self.strings(key)) if is_list else self.get(key, kind=str, default="")
        match = re.search(prefix + r"v?(\d{1,9})\.(\d{1,9})", text, re.IGNORECASE)
        return tuple(map(int, match.groups())) if match else ()

    def section(self, key: str) -> "Config":
        """A nested object, empty if absent."""
        return Config(f"{self.source}: {key}", self.get(key, kind=dict, default={}))

    def updated(self, values: Mapping[str, Any]) -> "Config":
        return Config(self.source, {**self.values, **values})

    def error(self, key: str, expected: str) -> CheckpointError:
        actual = json.dumps(self.values[key]) if key in self.values else "no such key"
        return CheckpointError(f"{self.source}: {key}: expected {expected}, got {actual[:200]}")

    def _first(self, keys: tuple[str, ...]) -> str:
        return next(filter(self.has, keys), keys[0])


def _fold_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def read_json(path: Path) -> Config:
    try:
        if not path.is_file():
            raise FileNotFoundError("no such file")
        if (size := path.stat().st_size) > MAX_JSON_BYTES:
            raise OSError(f"expected at most {MAX_JSON_BYTES} bytes, got {size}")
        values = json.loads(path.read_bytes())
    except OSError as error:
        raise CheckpointError(f"{path}: cannot be read: {error}") from error
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(values, dict):
        raise CheckpointError(f"{path}: expected an object, got {type(values).__name__}")
    return Config(str(path), values)


def read_config(folder: Path) -> Config:
    """The settings of the checkpoint in `folder`."""
    embedded = _embedded(folder / "config.json")
    declared = _method(embedded)
    if (folder / _MODELOPT_FILE).exists() and (not declared or declared.startswith("modelopt")):
        own = read_json(folder / _MODELOPT_FILE)
        own = own if own.has("quant_algo") else own.section("quantization")
        return own.updated({"quant_method": "modelopt"})
    for name in _OWN_FILES:
        if (folder / name).exists() and declared in ("", "gptq", "awq"):
            own = read_json(folder / name)
            # Files from before `quant_method` existed show it in how they spell the bit width.
            implied = "awq" if own.has("w_bit") else "gptq"
            return own.updated({"quant_method": _method(own) or declared or implied})
    if not embedded.values:
        raise CheckpointError(
            f"{folder}: not a quantized checkpoint: expected quantization_config in "
            f"config.json, {', '.join(_OWN_FILES)} or {_MODELOPT_FILE}"
        )
    return embedded.updated({"quant_method": declared}) if declared else embedded


def _embedded(model_file: Path) -> Config:
    model = read_json(model_file) if model_file.exists() else Config(str(model_file), {})
    for key in "quantization_config", "compression_config":
        if (section := model.section(key)).values:
            return section
    return model.section("text_config").section("quantization_config")


def _method(config: Config) -> str:
    name = config.get("quant_method", kind=str, default="").lower()
    return _METHOD_ALIASES.get(name, name)
