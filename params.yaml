# scmm's docs/settings.md explains every key. An absent key takes its default; keep the seven sections.
corpus:
  format: meld                  # meld, cmma, iemocap, mosei, table, subtitles, pickle
  root: data/demo               # only read; the default is a synthetic demo, generated when absent
  files: null                   # a table in root, or {train: a.csv, dev: b.csv, test: c.csv}; null: found by name
  columns: {}                   # a table's own headers, {text: Line, dialogue: [Show, Scene], media: "{id}.mp4"}
  targets: {}                   # a task's kind, {valence: continuous, emotions: multilabel}; default: as the labels show
  classes: {}                   # a table's classes, {emotion: [joy, anger]}; default: train's
  relabel: {}                   # merge or drop classes, {emotion: {excited: happy, other: null}}
  corrections: null             # a table that gives rows other media, as `scmm audit` or MELD-FAIR has it
  split: {by: dialogue, dev: 0.1, test: 0.2, folds: 0, column: null, seed: 0, names: {}}

text:
  extractor: sbert              # sbert, bilstm, finetuned, llm, transformer, precomputed, plugin, none: one, or a list to join
  sbert:                        # sentence-transformers
    model: sentence-transformers/all-MiniLM-L6-v2  # any sentence-transformers model
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    prompt: null                # put before each text, as E5's 'query: '; null: the model's default, if any
    precision: float32          # float32, bfloat16, int8
  pooling: own                  # own, attention: the extractor's own vector, or learned over steps
  columns: []                   # further columns to embed and append, such as [topic, profile]
  bilstm: {tasks: null, seed: 0, embedding: 128, hidden: 128, dropout: 0.5, learning_rate: 0.002, epochs: 20}
  finetuned: {model: FacebookAI/roberta-base, revision: null, weights: null, tasks: null, seed: 0, epochs: 5, select_by: weighted_f1, batch_size: 4, learning_rate: 4e-05, layer_decay: 1.0, frozen_layers: 0, lora_rank: 0, class_weighting: 0.0, inner_folds: 0, precision: float32, context: all, speakers: true, window: 512, cache_frozen: false}
  llm: {model: HuggingFaceTB/SmolLM2-360M-Instruct, revision: null, weights: null, tasks: null, seed: 0, epochs: 3, select_by: weighted_f1, batch_size: 1024, learning_rate: 0.0002, layer_decay: 1.0, frozen_layers: 0, lora_rank: 0, class_weighting: 0.0, inner_folds: 0, precision: float32, prompt: null, describe: [], layer: null, window: 2048}
  transformer: {model: FacebookAI/roberta-base, revision: null, weights: null, layer: -1, pooling: mean, precision: float32}
  precomputed: {file: null, key: null, ids: null}  # vectors from a file, joined by id
  plugin: {file: null, name: null, options: {}}  # your own scmm.Extractor
  steps: 0                      # also keep up to this many vectors an utterance, in time order; 0: none

audio:
  extractor: opensmile          # opensmile, finetuned, mel, mfcc, prosody, vggish, wav2vec2, whisper, precomputed, plugin, none: one, or a list to join
  opensmile:                    # openSMILE functionals, one vector an utterance
    feature_set: IS10           # IS10, eGeMAPS, ComParE
  pooling: mean                 # mean, max, mean_std, attention: over time; attention is learned
  finetuned: {model: openai/whisper-base, revision: null, weights: null, tasks: null, seed: 0, epochs: 5, select_by: weighted_f1, batch_size: 8, learning_rate: 0.0002, layer_decay: 1.0, frozen_layers: 4, lora_rank: 0, class_weighting: 0.0, inner_folds: 0, precision: float32, layer: -1, step_dropout: 0.0}
  mel: {bands: 128}             # librosa's log mel filter banks
  mfcc: {bands: 128, coefficients: 20}  # librosa's mel-frequency cepstral coefficients
  vggish: {weights: null, precision: float32}  # VGGish, without its PCA
  wav2vec2: {model: facebook/wav2vec2-base-960h, revision: null, weights: null, layer: -1, precision: float32}
  whisper: {model: openai/whisper-base, revision: null, weights: null, layer: -1, precision: float32}
  precomputed: {file: null, key: null, ids: null}  # vectors from a file, joined by id
  plugin: {file: null, name: null, options: {}}  # your own scmm.Extractor
  steps: 0                      # also keep up to this many vectors an utterance, in time order; 0: none
  max_unusable: 0.5             # stop if a larger share of a split's clips is unusable
  timeout: 120.0                # seconds that the decoder may stall on a clip

video:
  extractor: resnet             # resnet, densenet, efficientnet, timm, torchvision, precomputed, plugin, none: one, or a list to join
  resnet:                       # ResNet trained on ImageNet
    model: resnet18             # resnet18, resnet50, or any timm ResNet as architecture.tag
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    precision: float32          # float32, bfloat16, int8
  pooling: mean                 # mean, max, mean_std, attention: over time; attention is learned
  fps: 2.0                      # frames sampled a second, and at least one a clip
  fit: whole                    # whole, centre: what a network sees: all of a frame, or its weights' own crop
  faces: {detector: none, weights: null, choose: largest, speaking_weights: null, without_speaker: frame}
  densenet: {model: densenet121, revision: null, weights: null, precision: float32}
  efficientnet: {model: efficientnet_b0, revision: null, weights: null, precision: float32}
  timm: {model: resnet50.a1_in1k, revision: null, weights: null, precision: float32}
  torchvision: {model: resnet50, variant: IMAGENET1K_V1, weights: null, precision: float32}
  precomputed: {file: null, key: null, ids: null}  # vectors from a file, joined by id
  plugin: {file: null, name: null, options: {}}  # your own scmm.Extractor
  steps: 0                      # also keep up to this many vectors an utterance, in time order; 0: none
  max_unusable: 0.5             # stop if a larger share of a split's clips is unusable
  timeout: 120.0                # seconds that the decoder may stall on a clip

model:
  name: scmm                    # scmm, cmma_trunk, dialogue_rnn, dialogue_gcn, dag_erc, mmgcn, cogmen, emocaps, mult, late_fusion, linear, passthrough, plugin
  scmm:                         # SCMM (Yang et al. 2023)
    width: 128                  # every modality is projected to this first
    heads: 4                    # of attention
    feed_forward: 2             # a Transformer's inner width, in multiples of width
    dropout: 0.2
    global_layers: 1            # of the global context path
    biased_layers: 2            # of the biased interaction path
    window_past: 2              # w_p in Eq. 8
    window_future: 2            # w_f in Eq. 8
    positions: false            # add sinusoidal positions
    speakers: 0                 # embed a dialogue's first N speakers; 0: none
    direct_full: true           # the direct and full paths; false ablates them
    local_partial: true         # the local and partial paths
    global_biased: true         # the global and biased paths
    selection: adaptive         # adaptive, linear: Eq. 9, or Table 5's ablation
    selection_scale: 1.0        # multiplies Eq. 9's scores; at the paper's 1 they barely move
    beta: 1.0                   # weight of the contrastive loss, Eq. 15
    contrastive: supcon         # supcon, printed: the usual form, or Eq. 12 as printed
    temperature: 0.1            # τ in Eq. 12
  cmma_trunk: {hidden: 128, width: 256, layers: 1, dropout: 0.5}  # a GRU a modality, then dense layers
  dialogue_rnn: {global_state: 150, party_state: 150, emotion_state: 100, width: 200, state_dropout: 0.1, emotion_dropout: 0.25, dropout: 0.1}
  dialogue_gcn: {hidden: 100, layers: 2, width: 100, window_past: 10, window_future: 10, speakers: 9, bases: 30, nodal_attention: true, dropout: 0.4}
  dag_erc: {width: 300, layers: 2, own_turns: 1, dense_layers: 2, dropout: 0.1}  # DAG-ERC (Shen et al. 2021)
  mmgcn: {hidden: 100, width: 100, layers: 4, alpha: 0.1, eta: 0.5, speakers: 9, dropout: 0.4}
  cogmen: {width: 100, layers: 2, heads: 10, feed_forward: 4, graph_heads: 1, window_past: 5, window_future: 5, speakers: 9, dropout: 0.5}
  emocaps: {emotion_width: 100, heads: 4, mapping_layers: 5, hidden: 100, layers: 2, width: 100, dropout: 0.25}
  mult: {width: 40, heads: 4, layers: 2, feed_forward: 2, kernel: 5, dropout: 0.1}
  late_fusion: {width: 256, dropout: 0.3}  # a small network a modality, and the mean of their answers
  linear: {speaker_mean: 0.0, dialogue_mean: 0.0}  # the features, straight to the heads
  plugin: {file: null, name: null, options: {}}  # your own scmm.Model

train:
  tasks: [emotion]              # label columns to learn
  seeds: [0]                    # one model a seed; scores are their mean
  epochs: 55                    # at most; the best on dev is kept
  patience: 8                   # stop after this many epochs without a better dev score
  select_from_epoch: 1          # the first epoch that can be kept; patience counts from there
  select_by: weighted_f1        # picks the epoch, on dev; a list has one a kind. Classes: weighted_f1, macro_f1, accuracy; continuous: pearson, ccc, mae; multilabel: micro_f1, macro_f1
  init_from: null               # a model folder or hf://USER/NAME, whose weights training starts from
  batch_size: 16                # dialogues a batch
  accumulate: 1                 # batches whose gradients add up to one step, where a larger one does not fit
  optimizer: adamw              # adamw, adam: adam applies weight_decay as an L2 penalty
  learning_rate: 0.0005         # the optimizer's step size
  schedule: constant            # constant, linear, cosine: the last two warm up, then decay to 0
  warmup: 0.1                   # with a schedule: the share of the epochs in which the rate rises
  weight_decay: 0.01            # pulls the weights towards 0
  input_dropout: 0.2            # on the standardised features
  modality_dropout: 0.1         # chance that a dialogue loses a modality, if there are several
  causal: false                 # no utterance sees a later one, as online use needs
  history: 8                    # with causal: the earlier utterances that each one sees
  loss: cross_entropy           # cross_entropy, focal, plugin: continuous tasks have squared error
  label_smoothing: 0.0          # share of a label that is spread over all classes
  class_weighting: 0.0          # weigh a class by frequency^-this: 0 none, 1 balanced
  multitask: mtl                # mtl, stl, ram: shared trunk, a model a task, or relevance-aware
  task_weights: {}              # in the loss; 1 for a task not named
  focal: {gamma: 2.0}           # focal loss (Lin et al. 2017)
  plugin: {file: null, name: null, options: {}}  # your own scmm.Loss
  clip_norm: 1.0                # of the gradient; 0: no clipping
  averaging: 0.99               # decay of the moving average of weights that is scored; 0: none
  screen_modalities: true       # leave out a modality that adds little on train, unless dev is better with it
  text_swap: null               # share of rows given another's text vector; null: as a fitted extractor needs
  centre_by: null               # speaker: subtract each one's own mean; it reads test speakers' other rows, so results are marked
  mixed_precision: true         # on a GPU; the CPU trains in float32
  start_at_prior: false         # the heads start from train's shares of the labels, and not at random
  speaker_bias: false           # the loss allows for each train speaker's usual labels, so none is memorised
  relevance: predicted          # predicted, annotated: for ram; annotated leaks the labels

evaluate:
  splits: [dev, test]           # [dev] keeps test unseen while tuning
  by: []                        # also score by shift, position, length, speaker or any column
  missing: []                   # also score with these shares of the modalities withheld, as in [0.1, 0.5]
