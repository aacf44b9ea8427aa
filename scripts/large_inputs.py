"""Generates the benchmark's large host-side inputs.

Each function writes its files into `directory`, in which the link must run, and returns the
arguments to add to any program's link. `scale=0.1` gives a tenth of the full size.
"""

import random
import subprocess
from pathlib import Path

MEBIBYTE = 1 << 20
# Stands for an object's number in the one object that is assembled. All numbers are as long.
BLANK = "NNNNN"


def assemble(directory: Path, name: str, source: str) -> Path:
    command = ["as", "--noexecstack", "-o", name]
    subprocess.run(command, input=source, text=True, cwd=directory, check=True)
    return directory / name


def numbered_objects(directory: Path, count: int) -> list[bytes]:
    """Small objects that each define their own symbol. Assembling each would take minutes."""
    symbol = f"filler_{BLANK}"
    source = f'.file "{symbol}.c"\n.text\n.globl {symbol}\n{symbol}:\n.fill 64, 4, 0\n'
    template = assemble(directory, "template.o", source).read_bytes()
    return [template.replace(BLANK.encode(), b"%05d" % number) for number in range(count)]


def large_program(directory: Path, scale: float = 1) -> list[str]:
    """500 MB in 20 objects. It compresses to about two fifths, as code and its debug data do."""
    generator = random.Random(1)
    words = [generator.randbytes(8) for _ in range(4096)]
    size = int(25e6 * scale)
    block = b"".join(generator.choices(words, k=4 * MEBIBYTE // 8))
    (directory / "bulk").write_bytes((block * (size // len(block) + 1))[:size])
    names = [f"bulk{number}.o" for number in range(20)]
    for number, name in enumerate(names):
        assemble(directory, name, f'.section .rodata\n.quad {number}\n.incbin "bulk"\n')
    (directory / "bulk").unlink()
    return names


def many_objects(directory: Path, scale: float = 1, prefix: str = "") -> list[str]:
    """10,000 objects without device code, in a response file. Try `prefix="./"` with lld."""
    names = []
    for number, contents in enumerate(numbered_objects(directory, int(10_000 * scale))):
        name = f"objects{number // 100}/{number}.o"
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(contents)
        names.append(prefix + name)
    (directory / "objects.rsp").write_text("\n".join(names))
    return ["@objects.rsp"]


def many_libraries(directory: Path, scale: float = 1) -> list[str]:
    """300 pairs of `-Ldir -lname`, as a package manager gives them."""
    arguments = []
    for number, contents in enumerate(numbered_objects(directory, int(300 * scale))):
        package = directory / f"package{number}"
        package.mkdir(exist_ok=True)
        (package / "member.o").write_bytes(contents)
        subprocess.run(["ar", "rcs", f"libname{number}.a", "member.o"], cwd=package, check=True)
        arguments += [f"-L{package.name}", f"-lname{number}"]
    return arguments
