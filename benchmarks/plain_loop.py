"""What a researcher would write in place of the stage: OpenCV reads every frame, and each sampled one goes alone.

python -m benchmarks.plain_loop FOLDER_OF_MP4_CLIPS FOLDER_OF_TIMM_WEIGHTS DEVICE COUNT
"""

import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from PIL import Image

FPS = 2


def plain_extractor(weights: Path, device: str) -> Callable[[Path], np.ndarray]:
    network = timm.create_model(f"local-dir:{weights}", pretrained=True, num_classes=0).eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    @torch.no_grad()
    def vector_of(clip: Path) -> np.ndarray:
        capture, frames = cv2.VideoCapture(str(clip)), []
        total = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        count = max(1, round(total / capture.get(cv2.CAP_PROP_FPS) * FPS))
        wanted = {int((part + 0.5) * total / count + 1e-4) for part in range(count)}
        for number in range(total):
            is_read, pixels = capture.read()
            if is_read and number in wanted:
                image = Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
                frames.append(network(transform(image)[None].to(device))[0].cpu().numpy())
        return np.stack(frames).mean(0)

    return vector_of


def main(folder: str, weights: str, device: str, count: str) -> None:
    vector_of, clips = plain_extractor(Path(weights), device), sorted(Path(folder).glob("*.mp4"))
    vector_of(clips[-1])  # warms up
    print(f"running on {device}", flush=True)
    for clip in clips[: int(count)]:
        vector_of(clip)
    print("done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
