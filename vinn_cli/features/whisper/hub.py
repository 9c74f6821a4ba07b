"""Finding a Whisper model's two files in a folder or Hugging Face's cache, or downloading them."""

import logging
import re
from http import HTTPStatus
from pathlib import Path

from vinn_cli.utils.errors import UserError, first_line
from vinn_cli.utils.files import absolute, is_folder

log = logging.getLogger(__name__)

CONFIG, WEIGHTS = "config.json", "model.safetensors"
UNNAMED = "unnamed-folder"  # a .vinn file holds this in place of a folder's path
_LONGEST_WAIT_SECONDS = 5


def name_or_folder(model: str) -> str:
    """Return the absolute path if `model` is an existing folder, and otherwise its name."""
    return str(absolute(model)) if is_folder(model) else model


def is_from_openai(model: str) -> bool:
    return re.fullmatch(r"openai/whisper-[\w.-]+", model) is not None


def file_of(model: str, name: str) -> Path:
    """Return the path of one of a model's files, downloading it if need be.

    A model file from someone else may name any repository, so only OpenAI's are downloaded
    automatically.
    """
    if found := _on_this_machine(model, name):
        return found
    if model == UNNAMED:
        raise UserError(
            "this model's encoder was a folder, whose path a .vinn file does not hold: "
            "add features.model=DIR (in Python, encoder=...)"
        )
    if not is_from_openai(model):
        raise UserError(
            f"this model needs the encoder {model}, which is not on this machine, and only "
            "OpenAI's are downloaded unasked. Add features.model=NAME to download it, or "
            "features.model=DIR for a folder (in Python, encoder=...)"
        )
    return _download(model, name)


def fetch_if_named(model: str) -> None:
    """Download a model that the user named. OpenAI's are left until they are needed."""
    for name in () if is_from_openai(model) else (CONFIG, WEIGHTS):
        if not _on_this_machine(model, name):
            if Path(model).is_absolute():
                raise UserError(f"features.model: {model} is not a folder")
            _download(model, name)


def _on_this_machine(model: str, name: str) -> Path | None:
    if (folder := Path(model)).is_absolute():
        if folder.is_dir() and not (folder / name).is_file():
            raise UserError(
                f"features.model: {folder} has no {name}. It needs Whisper's {CONFIG} and "
                f"{WEIGHTS}, as on Hugging Face; pickled weights are never read"
            )
        return folder / name if folder.is_dir() else None
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        cached = try_to_load_from_cache(model, name)
    except HFValidationError:
        raise UserError(
            f"features.model={model} is neither a folder nor a name such as openai/whisper-base"
        ) from None
    return Path(cached) if isinstance(cached, str) else None


class _RateLimited(Exception):
    """Its argument is the seconds that Hugging Face asks us to wait."""


def _refuse_a_long_wait(record: logging.LogRecord) -> bool:
    """Abort a long wait. The library has no limit on waits, but logs each before it sleeps."""
    wait = re.match(r"Rate limited. Waiting ([\d.]+)s", record.getMessage())
    if wait and float(wait[1]) > _LONGEST_WAIT_SECONDS:
        raise _RateLimited(float(wait[1]))
    return False


def _download(model: str, name: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    if name == WEIGHTS:
        log.info("Downloading %s from Hugging Face, once", model)
    # It would print a line for each attempt to connect.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    retries = logging.getLogger("huggingface_hub.utils._http")
    retries.setLevel(logging.WARNING)
    retries.addFilter(_refuse_a_long_wait)
    advice = "go online once"
    try:
        return Path(hf_hub_download(model, name))
    except errors.RepositoryNotFoundError:
        raise UserError(
            f"features.model={model} is neither a folder nor an open model on Hugging Face"
        ) from None
    except errors.RemoteEntryNotFoundError:
        raise UserError(f"{model} has no {name}, and Whisper is read in no other format") from None
    except _RateLimited as limit:
        reason = "Hugging Face is limiting the requests from this address"
        advice = f"try again in {limit.args[0]:.0f} seconds"
    except errors.HfHubHTTPError as error:
        reason, advice = first_line(error), "try again later"
        if error.response.status_code == HTTPStatus.UNAUTHORIZED:
            reason = "Hugging Face rejects your token"
            advice = "renew HF_TOKEN or run `hf auth logout`, as an open model needs no token"
    except errors.LocalEntryNotFoundError:
        reason = "Hugging Face is out of reach, or refuses"
    except Exception as error:  # its HTTP library's errors have no base in common with its own
        reason = first_line(error)
    raise UserError(
        f"cannot download {model} ({reason}): {advice}, or put its {CONFIG} and {WEIGHTS} "
        "in a folder and add features.model=DIR. The model english-small needs no download"
    )
