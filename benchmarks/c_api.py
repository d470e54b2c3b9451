"""Calls the C API's shared library on torch's memory, to time it without the Python package."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

PREPARE, RUN = 0, 1


class Type(ctypes.Structure):
    _fields_ = (("element", c_int), ("rank", c_size_t), ("shape", POINTER(c_int64)))


class View(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("type", Type))


class Views(ctypes.Structure):
    _fields_ = (("items", POINTER(View)), ("count", c_size_t))


class Call(ctypes.Structure):
    _fields_ = (
        *((name, Views) for name in ("arguments", "prepared", "results")),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("stream", c_void_p),
        ("weights_complete", c_bool),
    )


class Library:
    def __init__(self, path: Path) -> None:
        self._api = ctypes.CDLL(str(path))
        self._api.quantOptGetArgumentType.restype = self._api.quantOptGetOutputType.restype = Type
        self._api.quantOptGetErrorMessage.restype = c_char_p

    def bind(self, ir: str, arguments: Sequence[Tensor], result: Tensor) -> Callable[[], object]:
        """A call, in the null stream, of a function of static shapes with one result."""
        api, program, code = self._api, c_void_p(), c_void_p()
        text = ir.encode()
        self._do("Parse", text, c_size_t(len(text)), None, None, byref(program))
        self._do("Compile", program, result.device.index, None, byref(code))
        allocate = partial(torch.empty, dtype=torch.uint8, device=result.device)

        def views(tensors: Sequence[Tensor], get_type: Callable[[c_size_t], Type]) -> Views:
            items = [View(t.data_ptr(), get_type(c_size_t(i))) for i, t in enumerate(tensors)]
            return Views((View * len(items))(*items), len(items))

        call, size, weights = Call(), c_size_t(), []
        prepared_type = partial(api.quantOptGetOutputType, code, PREPARE)
        for i in range(api.quantOptCountOutputs(code, PREPARE)):
            self._do("GetByteSize", prepared_type(c_size_t(i)), c_int64(1), byref(size))
            weights.append(allocate(size.value))
        call.arguments = views(arguments, partial(api.quantOptGetArgumentType, code))
        call.prepared = views(weights, prepared_type)
        call.results = views([result], partial(api.quantOptGetOutputType, code, RUN))
        for stage in PREPARE, RUN:
            self._do("Measure", code, stage, call.arguments, byref(c_int64()), byref(size))
            workspace = allocate(size.value)
            call.workspace, call.workspace_bytes = workspace.data_ptr(), size.value
            self._do("Launch", code, stage, byref(call))
            torch.cuda.synchronize()
        call.weights_complete = True
        launch = partial(api.quantOptLaunch, code, RUN, byref(call))
        vars(launch)["memory"] = weights, workspace, result
        return launch

    def _do(self, name: str, *arguments: Any) -> None:
        function = self._api[f"quantOpt{name}"]
        function.restype = c_void_p
        if error := function(*arguments):
            raise RuntimeError(self._api.quantOptGetErrorMessage(c_void_p(error)).decode())
