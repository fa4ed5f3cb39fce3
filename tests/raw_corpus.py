"""What the tests of raw input share."""

import wave
from pathlib import Path

PLUGINS = Path(__file__).with_name("raw_models.py")
NO_EXTRACTOR = {f"{name}.extractor": "none" for name in ("text", "audio", "video")}


def write_sound(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes((samples * 32_767).astype("<i2").tobytes())
