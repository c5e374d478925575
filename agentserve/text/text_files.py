"""Turns the bytes of a text file that a person saved into text."""

# UTF-8, less the byte order mark that Windows programs put first.
ENCODING = "utf-8-sig"
ADVICE = "save it with the encoding UTF-8"


class NotTextError(ValueError):
    """`fault` reads on from the file's name, and ends with the fix."""

    def __init__(self, line: int, cause: str) -> None:
        self.line, self.fault = line, f"{cause}; {ADVICE}"
        super().__init__(f"line {line} {self.fault}")

    def about(self, name: object) -> str:
        return f"{name}, line {self.line}, {self.fault}."


def decode_text(content: bytes, errors: str = "strict", *, encoding: str = ENCODING) -> str:
    """The text, with plain line endings.

    With other `errors`, as `bytes.decode` takes them, nothing is refused. That suits a preview.
    """
    try:
        text = content.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise NotTextError(line, "is not UTF-8 text") from None
    if errors == "strict" and "\0" in text:
        raise NotTextError(text[: text.index("\0")].count("\n") + 1, "contains a NUL character")
    return text.replace("\r\n", "\n").replace("\r", "\n")
