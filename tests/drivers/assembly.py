"""Reads a driver's listing of a kernel."""

import re

LABEL = re.compile(r"(BB\d+|LABEL\d+):")
JUMP = re.compile(r"(?:s_c?branch\w* |while\(\d+\)\s+JIP:\s*)(BB\d+|LABEL\d+)")
MULTIPLY_ADD = re.compile(r"v_(dual_)?(fmac?_f32|fma_mix_f32|wmma)|mad\(\d+\)\s+\S+>F|dpas|ffma")
APPLE_LINE = re.compile(r"^ *([0-9a-f]+): [0-9a-f]+ +(.*)", re.MULTILINE)


def read_apple(listing):
    """Its lines begin with addresses, and its jumps go by bytes. A preamble follows the kernel."""
    instructions, starts, loops = [], {}, []
    for address, text in APPLE_LINE.findall(listing):
        if int(address, 16) in starts:
            break
        starts[int(address, 16)] = len(instructions)
        instructions.append(text)
        if jump := re.match(r"jmp_any +(-\d+)", text):
            loops.append(range(starts[int(address, 16) + int(jump[1])], len(instructions)))
    return instructions, loops


def read(listing):
    """The instructions, and the range of each loop among them."""
    if APPLE_LINE.search(listing):
        return read_apple(listing)
    instructions, starts, loops = [], {}, []
    for line in map(str.strip, listing.splitlines()):
        if label := LABEL.match(line):
            starts[label[1]] = len(instructions)
        elif line and "MsgDesc" not in line:  # the second line of one of Intel's instructions
            instructions.append(line)
            if (jump := JUMP.search(line)) and jump[1] in starts:
                loops.append(range(starts[jump[1]], len(instructions)))
    return instructions, loops


def multiply_add_share(listing):
    """The multiply-adds and all the instructions of the innermost loop with most of the former."""
    instructions, loops = read(listing)
    counts = {
        loop: count
        for loop in loops
        if (count := sum(bool(MULTIPLY_ADD.match(instructions[i])) for i in loop))
    }
    innermost = [
        (count, len(loop))
        for loop, count in counts.items()
        if not any(other != loop and other[0] in loop and other[-1] in loop for other in counts)
    ]
    return max(innermost, default=None)
