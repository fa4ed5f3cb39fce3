import numpy as np

from scmm.extractors.catalog import built_in


def load(modality, name, device="cpu", **options):
    kind = built_in(modality)[name]
    return kind(kind.pin(kind.Options(**options)), device)


def vectors(extractor, inputs):
    """Each input's vector, as the mean over its steps."""
    outputs = extractor.extract([extractor.preprocess(item) for item in inputs])
    return np.array([np.atleast_2d(output).mean(0) for output in outputs])
