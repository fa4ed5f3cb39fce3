import numpy as np

from scmm.extractors.catalog import built_in


def load(modality, name, device="cpu", **options):
    """An image network crops as its library does, which is what the tests compare it with."""
    kind = built_in(modality)[name]
    extractor = kind(kind.pin(kind.Options(**options)), device)
    extractor.fit = "centre"
    return extractor


def vectors(extractor, inputs):
    """Each input's vector, as the mean over its steps."""
    outputs = extractor.extract([extractor.preprocess(item) for item in inputs])
    return np.array([np.atleast_2d(output).mean(0) for output in outputs])
