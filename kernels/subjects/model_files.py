"""Where a model file or a candidate comes from: a path, an upload, an example, or the name of a public model."""

import contextlib
import importlib.metadata
import importlib.util
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..common import model_source
from ..common.decoding import decoded
from ..common.errors import Refused
from ..schema.backend import installed
from ..schema.request import MAX_CANDIDATES, Candidate, ModelFile
from .comparison_file import MAX_FILE_BYTES

_WITH_CANDIDATES = "A block, with candidates"
EXAMPLES = {"A small CNN": "cnn.py", "A small transformer": "transformer.py", _WITH_CANDIDATES: "block.py"}
_FOLDER = Path(__file__).parent / "models"
_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,95}(/[A-Za-z0-9][\w.-]{0,95})?", re.ASCII)


def _text(data: bytes) -> str:
    try:
        return decoded(data)
    except UnicodeDecodeError:
        return importlib.util.decode_source(data)  # Its first lines may name another encoding.


def _source(data: bytes, what: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise Refused(f"{what} is over 1 MiB. Load big weights from a file of their own.")
    try:
        return _text(data).replace("\r\n", "\n").replace("\r", "\n")
    except (SyntaxError, ValueError):
        raise Refused(f"{what} is not UTF-8 text. Save it as UTF-8.") from None


def _stem(name: str) -> str:
    return re.sub(r"\.py$", "", os.fsencode(name).decode(errors="replace"), flags=re.IGNORECASE)[:200]


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_model(data: bytes, name: str) -> ModelFile:
    return ModelFile(name=_stem(name), source=_source(data, "The model file"))


def read_model_file(path: Path) -> ModelFile:
    return read_model(_content(path), path.name)


def read_candidate(data: bytes, name: str, folder: str = "") -> Candidate:
    return Candidate(name=_stem(name), source=_source(data, f"The candidate {_stem(name)}"), folder=folder)


def require_few_enough(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise Refused(f"That is {count:,} candidates, and a run takes at most {MAX_CANDIDATES}. Judge them in parts.")


def by_number(name: str) -> str:
    """Sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _roughly(path: Path) -> str:
    """Enough of its text to find names in. A file that cannot be read is named when it is opened."""
    with contextlib.suppress(Refused):
        return _content(path).decode(errors="replace").replace("\0", "")
    return ""


def defines(path: Path, name: str) -> bool:
    return name in _roughly(path)


def without_helpers(paths: Sequence[Path], needed: str) -> list[Path]:
    """The Python files among these. One that lacks the needed name is kept, to be named, unless others import it."""
    texts = {path: _roughly(path) for path in paths if path.suffix.lower() == ".py" and path.name[0] not in "._"}
    imported = {name for text in texts.values() for name in re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", text)}

    def is_imported(path: Path) -> bool:
        return path.stem in imported or (path.parent.name in imported and (path.parent / "__init__.py").exists())

    return [path for path, text in texts.items() if needed in text or not is_imported(path)]


def _candidates_in(folder: Path, model: Path) -> list[Path]:
    paths = without_helpers([each for each in folder.glob("*") if each.is_file()], "ModelNew")
    found = [path for path in paths if path.resolve() != model.resolve() or defines(path, "ModelNew")]
    if not found:
        raise Refused(f"{folder} holds no candidate. Put files there that end in .py and define ModelNew.")
    return sorted(found, key=lambda path: by_number(path.name))


def read_candidate_files(given: Sequence[str], model: Path) -> list[Candidate]:
    """Files and folders. Files of one name are told apart by as many of their folders as that takes."""
    if not all(each.strip() for each in given):
        raise Refused("--candidate is empty. Give a file or a folder.")
    places = (Path(os.path.abspath(each)) for each in given)
    paths = [path for each in places for path in (_candidates_in(each, model) if os.path.isdir(each) else [each])]
    require_few_enough(len(depths := dict.fromkeys(paths, 1)))
    while True:
        names = {path: "/".join(path.parts[-depth:]) for path, depth in depths.items()}
        counts = Counter(names.values())
        if len(counts) == len(names):
            return [read_candidate(_content(path), name, str(path.parent)) for path, name in names.items()]
        depths = {path: depth + (counts[names[path]] > 1) for path, depth in depths.items()}


def example(title: str) -> ModelFile:
    paths = sorted(_FOLDER.glob("candidates/*.py")) if title == _WITH_CANDIDATES else []
    candidates = [read_candidate(path.read_bytes(), path.name) for path in paths]
    return ModelFile(name=title, source=(_FOLDER / EXAMPLES[title]).read_text(encoding="utf-8"), candidates=candidates)


def from_hub(typed: str, generates: bool = False) -> ModelFile:
    """A file that loads it when it is run. That never runs code from the model's repository."""
    name = (
        typed.strip().removeprefix("https://huggingface.co/").removeprefix("hf_hub:").removeprefix("hf-hub:").strip("/")
    )
    if not _HUB_NAME.fullmatch(name):
        raise Refused(f"{typed[:80]!r} is no model's name. Write one such as distilbert/distilgpt2.")
    package = "timm" if name.startswith("timm/") else "transformers"
    if not installed(package):
        raise Refused(f"That model needs {package}. Run `{_installing(package)}`, and restart the dashboard.")
    template = "generating.py" if generates else f"from_{package}.py"
    return ModelFile(name=name, source=(_FOLDER / template).read_text(encoding="utf-8").replace("MODEL_NAME", name))


def _installing(package: str) -> str:
    """timm brings torchvision, whose newest release would replace torch with its own, and for another CUDA."""
    version = importlib.metadata.version("torch") if package == "timm" and installed("torch") else ""
    build = version.partition("+")[2]
    index = f" --extra-index-url https://download.pytorch.org/whl/{build}" * bool(build)
    return f"pip install {package}" + f" torch=={version}{index}" * bool(version)


def is_from_transformers(file: ModelFile) -> bool:
    """Whether it was opened by its name, and may be a language model."""
    return model_source.text_of(file.source, "_NAME") == file.name and "import transformers" in file.source
