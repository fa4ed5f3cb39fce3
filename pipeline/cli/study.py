"""`scmm study`."""

from argparse import Namespace

from scmm.pipeline.runtime.processes import go_on_guarded


def run(options: Namespace) -> None:
    if options.owns_process:  # before a library starts threads
        go_on_guarded()
    from scmm.pipeline.config.loading import load_config
    from scmm.pipeline.studies.running import run_shard, run_study
    from scmm.pipeline.studies.shards import Shard

    if options.shard is None:
        run_study(options.name, load_config(), options.trials)
    else:
        run_shard(Shard.parse(options.shard), options.name, load_config(), options.trials)
