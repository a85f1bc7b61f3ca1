"""Errors that point at a line of the user's shader."""

import re

_COMPILER_MESSAGE = re.compile(r"ERROR: 0?:(\d+): (.*)")


class ShaderError(SyntaxError, RuntimeError):
    """A shader does not compile. `lineno` and `text` are its own line, where there is one."""

    def __str__(self) -> str:
        return str(self.msg)


def error_at(source: str, line: int | None, problem: str) -> ShaderError:
    lines = source.split("\n")
    if line is None or not 1 <= line <= len(lines):
        return ShaderError(f"keel: the shader does not compile: {problem}")
    text = lines[line - 1].strip()
    error = ShaderError(f"keel: the shader does not compile, at line {line}: {problem}\n    {text}")
    error.filename, error.lineno, error.text = "<shader>", line, text
    return error


def first_error(source: str, log: str) -> ShaderError:
    """The later messages in the compiler's log mostly follow from its first."""
    match = _COMPILER_MESSAGE.search(log)
    line, problem = (int(match[1]), match[2]) if match else (None, log)
    if "l-value" in problem:
        problem += " (a readonly buffer cannot be written to)"
    return error_at(source, line, re.sub(r"\bkeel_(user_)?", "", problem).strip())
