"""Installs conda-forge's OpenJDK in the folder given, without root."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def install_java(folder: str) -> None:
    packages = await solve(
        ["conda-forge"], ["openjdk 17.*"], virtual_packages=VirtualPackage.detect()
    )
    await install(packages, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_java(sys.argv[1]))
