"""Builds the extension with CMake. Everything else is in pyproject.toml."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def run(self) -> None:
        # An editable install only points at python/, where `make build` puts the extension.
        if not self.editable_mode:
            super().run()

    def build_extension(self, extension: Extension) -> None:
        settings = {
            "BUILD_TESTING": "OFF",
            "CMAKE_C_COMPILER": os.environ.get("CC", "clang-22"),
            "CMAKE_CXX_COMPILER": os.environ.get("CXX", "clang++-22"),
            "CMAKE_MODULE_LINKER_FLAGS": "-s -Wl,-O2",
            "Python_EXECUTABLE": sys.executable,
            "QUANT_OPT_PACKAGE_DIR": Path(self.get_ext_fullpath(extension.name)).parent.absolute(),
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        # pip's environment for the build, which has nanobind, is a new one each time.
        configure = ["-S", ".", "-B", self.build_temp, "-G", "Ninja", "-U", "nanobind_DIR"]
        subprocess.run(["cmake", *configure, *definitions], check=True)
        subprocess.run(["cmake", "--build", self.build_temp, "-t", "QuantOptPython"], check=True)


setup(
    ext_modules=[Extension("quant_opt._native", [])],
    cmdclass={"build_ext": CMakeBuild},
    options={"build": {"build_base": "build/wheel"}},  # build/lib is CMake's.
)
