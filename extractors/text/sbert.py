"""Sentence embeddings (Reimers and Gurevych 2019), the SCMM paper's text features."""

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.hub import HubExtractor, HubOptions
from scmm.extractors.inference import Precision, inference
from scmm.options import option


class SbertOptions(HubOptions):
    model: str = option("sentence-transformers/all-MiniLM-L6-v2", "any sentence-transformers model")
    precision: Precision = option("float32", "")


class Sbert(HubExtractor):
    name = "sbert"
    summary = "sentence-transformers"
    widths = "384 (MiniLM), 768 (mpnet)"
    licence = "Apache-2.0 for the default; see each model's card"
    libraries = ("sentence-transformers", "transformers", "tokenizers")
    owner = "sentence-transformers"
    Options = SbertOptions
    batch_size = 64

    def __init__(self, options: SbertOptions, device: str) -> None:
        super().__init__(options, device)
        folder = self.locate(options)
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        try:
            self.model = SentenceTransformer(str(folder), device=device, local_files_only=True)
        except (ValueError, OSError) as error:
            raise ScmmError(f"{folder} is not a sentence-transformers model: {error}") from error
        self.width = self.model.get_embedding_dimension()

    def extract(self, batch: list[str]) -> np.ndarray:
        with inference(self.device, self.options.precision):
            vectors = self.model.encode(batch, batch_size=32, convert_to_tensor=True, show_progress_bar=False)
        return vectors.float().cpu().numpy()
