# configure and prepare run every time, quickly, and write the same bytes when nothing has changed.
# They stand in for what DVC cannot track well: the installed code, the weights and the corpus.
stages:
  configure:
    cmd: scmm stage configure
    always_changed: true
    outs:
      - data/fingerprints

  prepare:
    cmd: scmm stage prepare
    always_changed: true
    deps:
      - data/fingerprints
    params:
      - corpus
    outs:
      - data/manifest.parquet
      - data/problems/corpus.json

  extract_text:
    cmd: scmm stage extract_text
    deps:
      - data/fingerprints/extract_text.json
      - data/manifest.parquet
      - data/problems/corpus.json
    params:
      - text
    outs:
      - data/features/text.safetensors
      - data/extractors/text
      - data/problems/text.json

  extract_audio:
    cmd: scmm stage extract_audio
    deps:
      - data/fingerprints/extract_audio.json
      - data/manifest.parquet
      - data/problems/corpus.json
    params:
      - audio
    outs:
      - data/features/audio.safetensors
      - data/extractors/audio
      - data/problems/audio.json

  extract_video:
    cmd: scmm stage extract_video
    deps:
      - data/fingerprints/extract_video.json
      - data/manifest.parquet
      - data/problems/corpus.json
    params:
      - video
    outs:
      - data/features/video.safetensors
      - data/extractors/video
      - data/problems/video.json

  train:
    cmd: scmm stage train
    deps:
      - data/fingerprints/train.json
      - data/manifest.parquet
      - data/features
      - data/extractors
    params:
      - model
      - train
    outs:
      - data/model

  evaluate:
    cmd: scmm stage evaluate
    deps:
      - data/fingerprints/evaluate.json
      - data/manifest.parquet
      - data/features
      - data/problems
      - data/model
    params:
      - corpus
      - evaluate
    outs:
      - results

metrics:
  - results/metrics.json

plots:
  - results/plots/loss:
      x: epoch
      y: train_loss
  - results/plots/dev_score:
      x: epoch
      y: dev_score
  - results/plots/confusion:
      template: confusion
      x: label
      y: prediction
