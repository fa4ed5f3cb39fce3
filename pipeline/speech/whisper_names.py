"""What `--whisper` may be: a folder, a name on Hugging Face, or a size as Whisper's own command takes it."""

import os
import re

from scmm.errors import ScmmError

_SIZES = {size: size for size in ("tiny", "base", "small", "medium", "large-v2", "large-v3", "large-v3-turbo")}
_SIZES |= {f"{size}.en": f"{size}.en" for size in ("tiny", "base", "small", "medium")}
_SIZES |= {"large-v1": "large", "large": "large-v3", "turbo": "large-v3-turbo"}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def full_name(model: str) -> str:
    """A folder that exists, or OWNER/NAME."""
    given = os.path.expanduser(model)  # noqa: PTH111 - Path's own raises on an unknown user
    if os.path.isdir(given):  # noqa: PTH112 - Path's own raises on a name that is too long
        return given
    if _HUB_NAME.fullmatch(given) and not os.path.exists(given):  # noqa: PTH110
        return given
    if (name := given.lower()) in _SIZES:
        return f"openai/whisper-{_SIZES[name]}"
    if name.startswith("whisper-") and name.removeprefix("whisper-") in _SIZES.values():
        return f"openai/{name}"
    if re.fullmatch(r"distil-(small\.en|medium\.en|large-v[\d.]+)", name):
        return f"distil-whisper/{name}"
    raise ScmmError(
        f'--whisper is "{model}", which is no folder and no model. Give a folder that transformers can read, '
        f"OWNER/NAME on Hugging Face, or a size: {', '.join(_SIZES)}."
    )
