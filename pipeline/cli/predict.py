"""`scmm predict`."""

from argparse import Namespace

from scmm.pipeline.formats.tables import is_table
from scmm.pipeline.prediction.outputs import check_output, screen_line, write_output


def run(options: Namespace) -> None:
    if options.output:
        check_output(options.output, options.media, options.transcript, options.speakers)
    from scmm.pipeline.config.corpus_file import read_corpus_section
    from scmm.pipeline.prediction.predictor import Predictor

    columns = read_corpus_section(options.params).columns if options.params else None
    speech = {name: given for name in ("whisper", "language", "speakers") if (given := getattr(options, name))}
    predictor = Predictor(options.model, trust_code=options.trust_code)
    predictions = predictor.predict(options.media, options.transcript, columns=columns, **speech)
    if options.output:
        write_output(options.output, predictions, options.media.parent if is_table(options.media) else options.media)
        print(f"{len(predictions):,} utterances are in {options.output}.")
    else:
        print("\n".join(map(screen_line, predictions)))
