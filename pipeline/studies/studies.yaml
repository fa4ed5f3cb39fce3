# Each study is laid over the workspace's params.yaml. The first variant is the reference.
baselines:
  summary: SCMM beside its rivals, on the same features (SCMM's Table 3)
  grid: {train.learning_rate: [0.0002, 0.001]}
  variants: &baselines
    SCMM: {model.name: scmm}
    SCMM without Lcc: {model.name: scmm, model.scmm.beta: 0}
    DialogueRNN: {model.name: dialogue_rnn}
    DialogueGCN: {model.name: dialogue_gcn}
    DAG-ERC: {model.name: dag_erc}
    MMGCN: {model.name: mmgcn}
    COGMEN: {model.name: cogmen}
    EmoCaps: {model.name: emocaps}
    MulT: {model.name: mult}
    Linear: {model.name: linear}

tuned-baselines:
  summary: SCMM beside its rivals, each tuned with the same effort
  variants: *baselines
  search:
    trials: 20
    ranges:
      train.learning_rate: {float: [0.00005, 0.005], log: true}
      train.weight_decay: {float: [0.0001, 0.3], log: true}
      train.input_dropout: {float: [0, 0.5]}
      train.batch_size: [8, 16, 32]
    variants:  # each width goes from about half its default to twice it
      SCMM: &scmm-ranges
        {model.scmm.dropout: &dropout {float: [0, 0.6]}, model.scmm.width: {int: [64, 256], step: 32}}
      SCMM without Lcc: *scmm-ranges
      DialogueRNN: {model.dialogue_rnn.dropout: *dropout, model.dialogue_rnn.width: {int: [100, 400], step: 50}}
      DialogueGCN: {model.dialogue_gcn.dropout: *dropout, model.dialogue_gcn.width: &width {int: [50, 200], step: 30}}
      DAG-ERC: {model.dag_erc.dropout: *dropout, model.dag_erc.width: {int: [150, 600], step: 75}}
      MMGCN: {model.mmgcn.dropout: *dropout, model.mmgcn.width: *width}
      COGMEN: {model.cogmen.dropout: *dropout, model.cogmen.width: *width}
      EmoCaps: {model.emocaps.dropout: *dropout, model.emocaps.width: *width}
      MulT: {model.mult.dropout: *dropout, model.mult.width: {int: [20, 80], step: 12}}

ablation:
  summary: What each modality, each pair of paths and the contrastive loss is worth (SCMM's Table 4)
  settings: &scmm {model.name: scmm, train.screen_modalities: false}  # each variant must read what it is named for
  variants:
    SCMM: {}
    audio and video: {text.extractor: none}
    text and video: {audio.extractor: none}
    text and audio: {video.extractor: none}
    text alone: {audio.extractor: none, video.extractor: none}
    audio alone: {text.extractor: none, video.extractor: none}
    video alone: {text.extractor: none, audio.extractor: none}
    without direct and full paths: {model.scmm.direct_full: false}
    without local and partial paths: {model.scmm.local_partial: false}
    without global and biased paths: {model.scmm.global_biased: false}
    without Lcc: {model.scmm.beta: 0}

selection:
  summary: Self-adaptive against linear path selection (SCMM's Table 5)
  settings: *scmm
  variants:
    self-adaptive: {model.scmm.selection: adaptive}
    linear: {model.scmm.selection: linear}

rival-features:
  summary: SCMM on COGMEN's and EmoCaps's own features, from data/cogmen.pkl and data/emocaps.pkl (SCMM's Table 6)
  settings: {model.name: scmm, text.extractor: precomputed, audio.extractor: precomputed, video.extractor: precomputed}
  variants:
    SCMM on COGMEN's: &cogmen
      {text.precomputed.file: &c data/cogmen.pkl, audio.precomputed.file: *c, video.precomputed.file: *c}
    SCMM without Lcc on COGMEN's: {<<: *cogmen, model.scmm.beta: 0}
    COGMEN: {<<: *cogmen, model.name: cogmen}
    SCMM on EmoCaps's: &emocaps
      {text.precomputed.file: &e data/emocaps.pkl, audio.precomputed.file: *e, video.precomputed.file: *e}
    SCMM without Lcc on EmoCaps's: {<<: *emocaps, model.scmm.beta: 0}
    EmoCaps: {<<: *emocaps, model.name: emocaps}

beta:
  summary: The weight of the contrastive loss (SCMM's Figure 4)
  settings: *scmm
  variants:
    β = 1: {model.scmm.beta: 1}
    β = 0: {model.scmm.beta: 0}
    β = 0.2: {model.scmm.beta: 0.2}
    β = 0.4: {model.scmm.beta: 0.4}
    β = 0.6: {model.scmm.beta: 0.6}
    β = 0.8: {model.scmm.beta: 0.8}
    β = 1.2: {model.scmm.beta: 1.2}
    β = 1.4: {model.scmm.beta: 1.4}

audio:
  summary: The audio extractors
  variants:
    IS10: {audio: {extractor: opensmile, opensmile.feature_set: IS10}}
    eGeMAPS: {audio: {extractor: opensmile, opensmile.feature_set: eGeMAPS}}
    MFCC: {audio: {extractor: mfcc, pooling: mean_std}}
    mel bands: {audio: {extractor: mel, pooling: mean_std}}
    wav2vec2-base, layer 6: {audio: {extractor: wav2vec2, wav2vec2.layer: 6}}
    whisper-base: {audio: {extractor: whisper, whisper.model: openai/whisper-base}}
    whisper-small: {audio: {extractor: whisper, whisper.model: openai/whisper-small}}

multitask:
  summary: STL, MTL and RaM, with and without topic and speaker (the CMMA supplement)
  variants:
    MTL: {train.multitask: mtl, text.columns: []}
    STL: {train.multitask: stl, text.columns: []}
    RaM: {train.multitask: ram, text.columns: []}
    MTL, topic and speaker: {train.multitask: mtl, text.columns: [topic, profile]}
    STL, topic and speaker: {train.multitask: stl, text.columns: [topic, profile]}
    RaM, topic and speaker: {train.multitask: ram, text.columns: [topic, profile]}

pride-love:
  summary: Pride and love by modality and extractor (the CMMA supplement's Table 8)
  settings:
    train: {tasks: [pride, love], multitask: stl, task_weights: {}, select_by: macro_f1, screen_modalities: false}
    text.extractor: none
    audio.extractor: none
    video.extractor: none
  reference: BERT + ResNet + VGGish
  variants:
    BiLSTM: &bilstm {text.extractor: bilstm}
    BERT: &bert {text: {extractor: transformer, transformer.model: google-bert/bert-base-chinese}}
    GPT-2: &gpt {text: {extractor: transformer, transformer: {model: openai-community/gpt2, pooling: mean}}}
    EfficientNet: &efficientnet {video.extractor: efficientnet}
    ResNet: &resnet {video: {extractor: resnet, resnet.model: resnet50}}
    VGGish: &vggish {audio.extractor: vggish}
    BiLSTM + EfficientNet: {<<: [*bilstm, *efficientnet]}
    BiLSTM + ResNet: {<<: [*bilstm, *resnet]}
    BERT + EfficientNet: {<<: [*bert, *efficientnet]}
    BERT + ResNet: {<<: [*bert, *resnet]}
    GPT-2 + EfficientNet: {<<: [*gpt, *efficientnet]}
    GPT-2 + ResNet: {<<: [*gpt, *resnet]}
    EfficientNet + VGGish: {<<: [*efficientnet, *vggish]}
    ResNet + VGGish: {<<: [*resnet, *vggish]}
    BiLSTM + VGGish: {<<: [*bilstm, *vggish]}
    BERT + VGGish: {<<: [*bert, *vggish]}
    GPT-2 + VGGish: {<<: [*gpt, *vggish]}
    BERT + EfficientNet + VGGish: {<<: [*bert, *efficientnet, *vggish]}
    BERT + ResNet + VGGish: {<<: [*bert, *resnet, *vggish]}
    GPT-2 + EfficientNet + VGGish: {<<: [*gpt, *efficientnet, *vggish]}
    GPT-2 + ResNet + VGGish: {<<: [*gpt, *resnet, *vggish]}
