"""`scmm study`."""

from argparse import Namespace

from scmm.pipeline.config.loading import load_config
from scmm.pipeline.studies.running import run_shard, run_study
from scmm.pipeline.studies.shards import Shard


def run(options: Namespace) -> None:
    if options.shard is None:
        run_study(options.name, load_config(), options.trials)
    else:
        run_shard(Shard.parse(options.shard), options.name, load_config(), options.trials)
