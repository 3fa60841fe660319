"""Build the package and its C engine from the metadata in settings.ini."""

import hashlib
from configparser import ConfigParser
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext


class BuildEngine(build_ext):
    """Gives each compiler its own flags."""

    def build_extension(self, extension: Extension) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        extension.extra_compile_args = ["/std:c11", "/O2", "/utf-8"] if is_msvc else ["-std=c11", "-O2"]
        super().build_extension(extension)


parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

c_files = sorted(Path("bpe_nbdev/csrc").glob("*.[ch]"))
digest = hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in c_files).encode()).hexdigest()
engine = Extension(
    "bpe_nbdev._engine",
    sources=["bpe_nbdev/csrc/module.c"],  # it includes the others
    depends=[path.as_posix() for path in c_files],
    define_macros=[("SOURCE_DIGEST", digest)],
)

setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=settings["keywords"],
    author=settings["author"],
    license_expression=settings["license"],
    python_requires=f">={settings['min_python']}",
    install_requires=settings["requirements"].split(),
    extras_require={
        key.removeprefix("extra_"): value.split() for key, value in settings.items() if key.startswith("extra_")
    },
    entry_points={
        "console_scripts": settings["console_scripts"].split(),
        "nbdev": ["bpe_nbdev=bpe_nbdev._modidx:d"],
    },
    packages=find_packages(include=["bpe_nbdev*"]),
    package_data={"bpe_nbdev": ["py.typed", "*.pyi", "csrc/*"]},
    include_package_data=False,
    ext_modules=[engine],
    cmdclass={"build_ext": BuildEngine},
)
