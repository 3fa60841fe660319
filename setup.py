"""Build the package from the metadata in settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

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
)
