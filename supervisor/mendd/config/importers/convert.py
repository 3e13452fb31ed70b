"""Tell which supervisor a file is for, and write it again for mendd."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import tomli_w

from mendd.base.text import read_text
from mendd.config.importers.conversion import MAX_FILE_SIZE, Conversion
from mendd.config.importers.pm2 import convert_pm2
from mendd.config.importers.procfile import ENTRY, convert_procfile
from mendd.config.importers.supervisord import convert_supervisord
from mendd.config.load import parse_config
from mendd.errors import BadInput

_SECTION = re.compile(r"^[ \t]*+\[(?:(?:fcgi-)?program:|supervisord\]|include\])", re.MULTILINE)
_PM2_KEY = re.compile(r"^[ \t-]*+(?:apps|script)[ \t]*:", re.MULTILINE)
_CODE = re.compile(r"^[ \t]*+(?:module\.exports\b|export default\b)", re.MULTILINE)
_FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".js", ".cjs", ".mjs", ".ts"), "code"),
    **dict.fromkeys((".json", ".json5", ".yml", ".yaml"), "pm2"),
    **dict.fromkeys((".conf", ".ini"), "supervisord"),
}
_TO_JSON = (
    "import(require('url').pathToFileURL(process.argv[1]))"
    ".then(m => console.log(JSON.stringify(m.default ?? m)))"
)


class Imported(NamedTuple):
    toml: str
    warnings: list[str]


def convert(path: Path, environ: Mapping[str, str], env_name: str | None = None) -> Imported:
    text = read_text(path, MAX_FILE_SIZE)
    if not path.is_file() or path.parent == Path("/dev"):  # a pipe has no folder: use this one
        path = Path(path.name)
    conversion = Conversion(environ)
    kind = _format(path, text)
    for number, line in enumerate(text.split("\n"), 1):
        if "\u00a0" in line and not line.lstrip().startswith(("#", ";", "//")):
            conversion.warn(f"{path}, line {number}", "a no-break space does not part words.")
    if env_name and kind != "pm2":
        raise BadInput(f"{path}: --env is for pm2 files, and this is a {kind} file. Leave it out.")
    if kind == "pm2":
        convert_pm2(text, path, conversion, env_name)
    elif kind == "supervisord":
        convert_supervisord(text, path, conversion)
    else:
        convert_procfile(text, path, conversion)
    conversion.problems.raise_any()
    if not conversion.services:
        why = "".join(f"\n  {warning}" for warning in list(conversion.warnings)[:20])
        raise BadInput(
            f"{path}: read as a {kind} file, it has no programs. Is it the right one?{why}"
        )
    toml = tomli_w.dumps({"services": conversion.services})
    _prove_it_loads(toml, path, conversion)
    return Imported(toml, list(conversion.warnings))


def _format(path: Path, text: str) -> str:
    named = _FORMAT_OF_SUFFIX.get(path.suffix.lower())
    if named == "code" or _CODE.search(text):
        raise BadInput(
            f"{path}: this is a program, and mendd does not run it. "
            "If you trust it, have node print it as JSON, and import that:\n"
            f'  node -e "{_TO_JSON}" {shlex.quote(str(path.absolute()))}'
            f" > {shlex.quote(str(json_path := path.with_name('ecosystem.imported.json')))}\n"
            f"  mendd import {shlex.quote(str(json_path))}"
        )
    if _SECTION.search(text):
        return "supervisord"
    if "procfile" in path.name.lower():
        return "Procfile"
    if named:
        return named
    if re.match(r"\s*(?:\{|\[\s*\{|//|/\*)", text) or _PM2_KEY.search(text):
        return "pm2"
    if any(ENTRY.fullmatch(line) for line in text.split("\n")):
        return "Procfile"
    raise BadInput(f"{path}: not a supervisord file, a Procfile, or pm2's JSON or YAML.")


def _prove_it_loads(toml: str, path: Path, conversion: Conversion) -> None:
    stand_ins = dict.fromkeys(conversion.unset, "1")  # passes for a number, a boolean or text
    try:
        toml.encode()
        parse_config(toml, path.with_name("(converted)"), {**stand_ins, **conversion.environ})
    except UnicodeEncodeError as error:
        raise BadInput(f"{path}: a value or the folder's name is not UTF-8. Change it.") from error
    except BadInput as error:
        raise BadInput(f"{path}: mendd could not run this as it stands. {error}") from error
