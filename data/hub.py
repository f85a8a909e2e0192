"""Published weights from Hugging Face: fetched once, with no token and no telemetry, or put in place by hand."""

from pathlib import Path

import platformdirs

from .errors import InputError

_FILE = "model.safetensors"
_TIMEOUT_S = 5
_LONGEST_TIMEOUT_S = 86_400  # users of a mirror set the client's to decades, which overflows as it connects


class NoWeights(InputError):
    """The weights are neither here nor to be had."""


def weights_file(source: str | Path, download: bool = True) -> Path:
    """`source` is a safetensors file, a folder that holds `model.safetensors`, or a model's name on the hub."""
    import huggingface_hub

    if Path(source).exists():
        return Path(source, _FILE) if Path(source).is_dir() else Path(source)
    name = str(source)
    if isinstance(source, Path) or name.count("/") != 1 or name.startswith(("/", ".", "~")):
        raise InputError(f"{source} does not exist. Give a {_FILE}, or the folder that holds it.")
    by_hand = platformdirs.user_cache_path("cad2real") / name.partition("/")[2] / _FILE
    if by_hand.exists():
        return by_hand
    advice = (
        f"The weights of {name} are not here. Fetch https://huggingface.co/{name}/resolve/main/{_FILE} on any "
        f"machine, and put it at {by_hand}."
    )
    try:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, _FILE), str):
            return Path(cached)
        settings = huggingface_hub.constants
        settings.HF_HUB_DISABLE_TELEMETRY = True
        settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT_S)
        options = {"token": False, "etag_timeout": _TIMEOUT_S, "local_files_only": not download}
        return Path(huggingface_hub.hf_hub_download(name, _FILE, **options))  # type: ignore[call-overload]
    except Exception as error:  # the hub, its HTTP client and a proxy each fail in ways of their own
        raise NoWeights(f"{advice} The download ended in {type(error).__name__}." if download else advice) from error
