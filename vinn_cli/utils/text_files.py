"""Reading text files in any Unicode encoding."""

import io
import json
from pathlib import Path

from vinn_cli.utils.errors import UserError


def decoded(content: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return content.decode(json.detect_encoding(content), errors)


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        return decoded(content := path.read_bytes(), errors)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not Unicode text; save the file as UTF-8") from None


def read_lines(path: Path, errors: str = "strict") -> list[str]:
    return io.StringIO(read_text(path, errors), newline=None).readlines()
