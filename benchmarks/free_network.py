"""One run for benchmarks/feeding.py.

python -m benchmarks.free_network FOLDER DEVICE WORKERS SECONDS_A_FRAME
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torchvision.transforms import v2

from scmm.extractors.contract import Extractor
from scmm.extractors.media.span import Span
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.encoding import VectorEncoder
from scmm.pipeline.extraction.jobs import ClipInput, Vector
from scmm.pipeline.extraction.runners import run_in_pool


class FreeNetwork(Extractor):
    """Resizes and stacks frames as for DenseNet, and then sleeps, as a host does while its GPU works."""

    width, batch_size = 1_024, 64
    fit_image = v2.Compose([v2.Resize(256, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224)])

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        image = torch.from_numpy(np.require(item, requirements=("C", "W"))).permute(2, 0, 1)
        return self.fit_image(image).permute(1, 2, 0).contiguous().numpy()

    def extract(self, batch: list[np.ndarray]) -> np.ndarray:
        time.sleep(self.options * len(np.stack(batch)))
        return np.zeros((len(batch), self.width), np.float32)


def main(folder: str, device: str, workers: str, seconds_a_frame: str) -> None:
    """With the device `cpu` no frame leaves its worker, which gives the decoders' own rate."""
    network = FreeNetwork(float(seconds_a_frame), device)
    decoder = Decoder("video", make_config({}).video, network)
    jobs = [{clip.name: ClipInput([(clip, Span())])} for clip in sorted(Path(folder).glob("*.mp4"))]
    if not (counted := Path("frames.txt")).exists():
        counted.write_text(str(sum(isinstance(one, np.ndarray) for job in jobs for _, one in decoder.read(job))))
    frames, started, worked = int(counted.read_text()), time.perf_counter(), time.process_time()
    os.environ["SCMM_WORKERS"] = workers
    outcomes = list(filter(None, run_in_pool(decoder, VectorEncoder(network), jobs, 60)))
    seconds, parents_seconds = time.perf_counter() - started, time.process_time() - worked
    if sum(isinstance(outcome.value, Vector) for outcome in outcomes) != len(jobs):
        sys.exit("Some clips gave no vector.")
    print(json.dumps({"rate": frames / seconds, "parents_limit": frames / parents_seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
