# Every setting that can change a result. An absent key takes its default; keep the seven sections.
# `extractor` and `name` each choose one of the blocks below them; `none` leaves a modality out.

corpus:
  format: meld                  # meld, cmma, iemocap, mosei, table, subtitles, pickle
  root: data/demo               # only read; the default is a synthetic demo, generated when absent
  targets: {}                   # a task's kind, {valence: continuous, emotions: multilabel}; default: as the labels show
  classes: {}                   # a table's classes, {emotion: [joy, anger]}; default: train's
  relabel: {}                   # merge or drop classes, {emotion: {excited: happy, other: null}}
  corrections: null             # a table that gives rows other media, as `scmm audit` or MELD-FAIR has it
  split:                        # for a corpus without a split, and for folds
    by: dialogue                # dialogue, speaker or any column: its groups stay whole
    dev: 0.1                    # share of the groups for dev
    test: 0.2                   # share of the groups for test, without folds
    folds: 0                    # 2 or more: cross-validate, ignoring the corpus's own split
    column: null                # cross-validate over this column's folds; speaker leaves one speaker out
    seed: 0

text:
  extractor: sbert              # sbert, bilstm, finetuned, transformer, precomputed, plugin, none: one, or a list to join
  steps: 0                      # also keep up to this many vectors an utterance, in time order; 0: none
  pooling: own                  # own, attention: the extractor's own vector, or learned over steps
  columns: []                   # further columns to embed and append, such as [topic, profile]
  sbert:                        # sentence-transformers
    model: sentence-transformers/all-MiniLM-L6-v2  # any sentence-transformers model
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    prompt: null                # put before each text, as E5's 'query: '; null: the model's default, if any
    precision: float32          # float32, bfloat16, int8
  bilstm:                       # a BiLSTM over words, trained on the train split
    tasks: null                 # the labels that it learns from; null: train.tasks
    seed: 0
    embedding: 128              # width of a word's vector
    hidden: 128                 # in each direction
    dropout: 0.5
    learning_rate: 0.002
    epochs: 20                  # at most; the one with the lowest dev loss is kept
  finetuned:                    # an encoder that reads the dialogue, fine-tuned on the train split
    model: FacebookAI/roberta-base  # BERT, RoBERTa or another encoder of their kind
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    tasks: null                 # the labels that it learns from; null: train.tasks
    seed: 0
    epochs: 5                   # the best on dev is kept
    select_by: weighted_f1      # weighted_f1, macro_f1, accuracy
    batch_size: 4               # windows
    learning_rate: 4e-05        # at its peak, after a tenth of the steps
    layer_decay: 1.0            # each layer learns this much slower than the one above
    frozen_layers: 0            # the lowest so many stay as they are, which saves time
    lora_rank: 0                # the other layers learn through LoRA adapters of this rank; 0: in full
    class_weighting: 0.0        # weigh a class by frequency^-this
    inner_folds: 0              # give logits, for train rows from encoders that never saw them; 0: states
    precision: float32          # float32, bfloat16: in training; bfloat16 is faster where the hardware has it
    context: all                # all, past, none: the other turns that a turn sees
    speakers: true              # write each speaker's name before the turn
    window: 512                 # tokens read at once, at most the model's limit
    cache_frozen: false         # run frozen_layers only once, without dropout, and keep their states on disk
  transformer:                  # BERT, RoBERTa, GPT-2 and their kin
    model: FacebookAI/roberta-base  # any Hugging Face encoder or causal model
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    layer: -1                   # 0: the embeddings; -1: the last; all: a learned mix
    pooling: mean               # mean, max, first, last: over tokens; first is BERT's [CLS]
    precision: float32          # float32, bfloat16, int8
  precomputed:                  # vectors from a file, joined by id
    file: null                  # .npy, a folder of ID.npy, .npz, .csd or .pkl; default: the corpus's pickle
    key: null                   # which array or field; default: the modality's
    ids: null                   # for one .npy: a text file with an id a line
  plugin:                       # your own scmm.Extractor
    file: null                  # a Python file of your own
    name: null                  # its class, if it has several
    options: {}                 # checked against that class's Options

audio:
  extractor: opensmile          # opensmile, finetuned, mel, mfcc, vggish, wav2vec2, whisper, precomputed, plugin, none: one, or a list to join
  steps: 0                      # also keep up to this many vectors an utterance, in time order; 0: none
  pooling: mean                 # mean, max, mean_std, attention: over time; attention is learned
  max_unusable: 0.5             # stop if a larger share of a split's clips is unusable
  timeout: 120.0                # seconds that the decoder may stall on a clip
  opensmile:                    # openSMILE functionals, one vector an utterance
    feature_set: IS10           # IS10, eGeMAPS, ComParE
  finetuned:                    # Whisper's encoder or wav2vec 2.0, fine-tuned on the train split
    model: openai/whisper-base  # any Whisper, wav2vec 2.0, HuBERT or WavLM model
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    tasks: null                 # the labels that it learns from; null: train.tasks
    seed: 0
    epochs: 5                   # the best on dev is kept
    select_by: weighted_f1      # weighted_f1, macro_f1, accuracy
    batch_size: 8               # clips
    learning_rate: 0.0002       # at its peak, after a tenth of the steps
    layer_decay: 1.0            # each layer learns this much slower than the one above
    frozen_layers: 4            # the lowest so many stay as they are, and run only once
    lora_rank: 0                # the other layers learn through LoRA adapters of this rank; 0: in full
    class_weighting: 0.0        # weigh a class by frequency^-this
    inner_folds: 0              # give logits, for train rows from encoders that never saw them; 0: states
    precision: float32          # float32, bfloat16: in training; bfloat16 is faster where the hardware has it
    layer: -1                   # the layers above this one are dropped; -1: the last
  mel:                          # librosa's log mel filter banks
    bands: 128                  # the SCMM paper has 640 for MOSEI
  mfcc:                         # librosa's mel-frequency cepstral coefficients
    bands: 128                  # of the mel spectrum
    coefficients: 20
  vggish:                       # VGGish, without its PCA
    weights: null               # a local copy, used in place of the download
    precision: float32          # float32, bfloat16
  wav2vec2:                     # wav2vec 2.0, HuBERT and WavLM
    model: facebook/wav2vec2-base-960h  # any wav2vec 2.0, HuBERT or WavLM model
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    layer: -1                   # 0: the input to the first layer; -1: the last; all: a learned mix
    precision: float32          # float32, bfloat16
  whisper:                      # Whisper's encoder
    model: openai/whisper-base  # any Whisper model
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    layer: -1                   # 0: the input to the first layer; -1: the last; all: a learned mix
    precision: float32          # float32, bfloat16
  precomputed:                  # vectors from a file, joined by id
    file: null                  # .npy, a folder of ID.npy, .npz, .csd or .pkl; default: the corpus's pickle
    key: null                   # which array or field; default: the modality's
    ids: null                   # for one .npy: a text file with an id a line
  plugin:                       # your own scmm.Extractor
    file: null                  # a Python file of your own
    name: null                  # its class, if it has several
    options: {}                 # checked against that class's Options

video:
  extractor: resnet             # resnet, densenet, efficientnet, timm, torchvision, precomputed, plugin, none: one, or a list to join
  steps: 0                      # also keep up to this many vectors an utterance, in time order; 0: none
  pooling: mean                 # mean, max, mean_std, attention: over time; attention is learned
  max_unusable: 0.5             # stop if a larger share of a split's clips is unusable
  timeout: 120.0                # seconds that the decoder may stall on a clip
  fps: 2.0                      # frames sampled a second, and at least one a clip
  fit: whole                    # whole, centre: what a network sees: all of a frame, or its weights' own crop
  faces:                        # crop each frame to a face
    detector: none              # none, yunet: yunet follows one face; the whole frame where there is none
    weights: null               # a local copy, used in place of the download
    choose: largest             # largest, speaking: speaking tracks all faces, and turns on the detector
    speaking_weights: null      # a local copy of LR-ASD's, used in place of the download
    without_speaker: frame      # frame, mask: with speaking, where nobody on screen talks
  resnet:                       # ResNet trained on ImageNet
    model: resnet18             # resnet18, resnet50, or any timm ResNet as architecture.tag
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    precision: float32          # float32, bfloat16, int8
  densenet:                     # DenseNet trained on ImageNet
    model: densenet121          # densenet121, or any timm DenseNet as architecture.tag
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    precision: float32          # float32, bfloat16, int8
  efficientnet:                 # EfficientNet trained on ImageNet
    model: efficientnet_b0      # efficientnet_b0, or any timm EfficientNet as architecture.tag
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    precision: float32          # float32, bfloat16, int8
  timm:                         # any timm network
    model: resnet50.a1_in1k     # any timm model, as architecture.tag
    revision: null              # commit, tag or branch; null: the commit that scmm pins
    weights: null               # a local copy, used in place of the download
    precision: float32          # float32, bfloat16, int8
  torchvision:                  # any torchvision classification network
    model: resnet50             # any torchvision classification network
    variant: IMAGENET1K_V1      # torchvision's name for the weights, which sets the preprocessing
    weights: null               # a local copy, used in place of the download
    precision: float32          # float32, bfloat16, int8
  precomputed:                  # vectors from a file, joined by id
    file: null                  # .npy, a folder of ID.npy, .npz, .csd or .pkl; default: the corpus's pickle
    key: null                   # which array or field; default: the modality's
    ids: null                   # for one .npy: a text file with an id a line
  plugin:                       # your own scmm.Extractor
    file: null                  # a Python file of your own
    name: null                  # its class, if it has several
    options: {}                 # checked against that class's Options

model:
  name: scmm                    # scmm, cmma_trunk, dialogue_rnn, dialogue_gcn, dag_erc, mmgcn, cogmen, emocaps, mult, linear, plugin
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
  cmma_trunk:                   # a GRU a modality, then dense layers
    hidden: 128                 # of each modality's GRU, in each direction
    width: 256                  # of the dense layers
    layers: 1                   # dense layers after the concatenation
    dropout: 0.5
  dialogue_rnn:                 # DialogueRNN (Majumder et al. 2019)
    global_state: 150           # D_g
    party_state: 150            # D_p
    emotion_state: 100          # D_e, in each direction
    width: 200                  # of the dense layer before the heads
    state_dropout: 0.1          # on the global and party states
    emotion_dropout: 0.25       # on the emotion states
    dropout: 0.1                # before the heads
  dialogue_gcn:                 # DialogueGCN (Ghosal et al. 2019)
    hidden: 100                 # of the GRU, in each direction
    layers: 2                   # of the GRU
    width: 100                  # of the graph layers and the dense layer
    window_past: 10             # earlier turns that a turn is joined to
    window_future: 10           # later turns
    speakers: 9                 # told apart in a dialogue; later ones count as the last
    bases: 30                   # matrices that the relations' weights are mixed from; 0: one each
    nodal_attention: true       # each node ends by attending to its whole dialogue
    dropout: 0.4
  dag_erc:                      # DAG-ERC (Shen et al. 2021)
    width: 300                  # of every layer
    layers: 2                   # over the graph
    own_turns: 1                # ω: a turn looks back as far as this many of its speaker's turns
    dense_layers: 2             # before the heads
    dropout: 0.1
  mmgcn:                        # MMGCN (Hu et al. 2021)
    hidden: 100                 # of the text's LSTM, in each direction; a node is twice as wide
    width: 100                  # of the graph layers
    layers: 4                   # of GCNII
    alpha: 0.1                  # the first layer's share in each later one
    eta: 0.5                    # layer l's weights count log(eta / l + 1)
    speakers: 9                 # told apart in a dialogue; later ones count as the last
    dropout: 0.4
  cogmen:                       # COGMEN (Joshi et al. 2022)
    width: 100                  # of every layer
    layers: 2                   # of the Transformer
    heads: 10                   # of the Transformer
    feed_forward: 4             # the Transformer's inner width, in multiples of width
    graph_heads: 1              # of the graph Transformer
    window_past: 5              # earlier turns that a turn is joined to
    window_future: 5            # later turns
    speakers: 9                 # told apart in a dialogue; later ones count as the last
    dropout: 0.5
  emocaps:                      # EmoCaps (Li et al. 2022)
    emotion_width: 100          # of each modality's Emoformer and emotion vector
    heads: 4                    # of an Emoformer's attention
    mapping_layers: 5           # of an Emoformer's mapping network
    hidden: 100                 # of the LSTM, in each direction
    layers: 2                   # of the LSTM
    width: 100                  # of the dense layer before the heads
    dropout: 0.25
  mult:                         # MulT (Tsai et al. 2019), on steps
    width: 40                   # d: every modality's steps are projected to this
    heads: 4                    # of attention
    layers: 2                   # of each crossmodal and each self-attention Transformer
    feed_forward: 2             # a Transformer's inner width, in multiples of its width
    kernel: 5                   # steps that the temporal convolution spans; odd
    dropout: 0.1
  linear:                       # the features, straight to the heads
    speaker_mean: 0.0           # weight of the mean of the speaker's turns in the dialogue; a turn's own is 1
    dialogue_mean: 0.0          # likewise of all its turns
  plugin:                       # your own scmm.Model
    file: null                  # a Python file of your own
    name: null                  # its class, if it has several
    options: {}                 # checked against that class's Options

train:
  tasks: [emotion]              # label columns to learn
  seeds: [0]                    # one model a seed; scores are their mean
  epochs: 55                    # at most
  patience: 8                   # stop after this many epochs without a better dev score
  select_by: weighted_f1        # picks the epoch, on dev; a list has one a kind. Classes: weighted_f1, macro_f1, accuracy; continuous: pearson, ccc, mae; multilabel: micro_f1, macro_f1
  batch_size: 16                # dialogues
  optimizer: adamw              # adamw, adam: adam applies weight_decay as an L2 penalty
  learning_rate: 0.0005
  weight_decay: 0.01
  clip_norm: 1.0                # of the gradient; 0: no clipping
  averaging: 0.99               # decay of the moving average of weights that is scored; 0: none
  input_dropout: 0.2            # on the standardised features
  modality_dropout: 0.1         # chance that a dialogue loses a modality, if there are several
  screen_modalities: true       # leave out a modality that adds little on train, unless dev is better with it
  text_swap: null               # share of rows given another's text vector; null: as a fitted extractor needs
  centre_by: null               # speaker: subtract each one's own mean; it reads test speakers' other rows, so results are marked
  causal: false                 # no utterance sees a later one, as online use needs
  history: 8                    # with causal: the earlier utterances that each one sees
  mixed_precision: true         # on a GPU; the CPU trains in float32
  loss: cross_entropy           # cross_entropy, focal, plugin: continuous tasks have squared error
  focal:                        # focal loss (Lin et al. 2017)
    gamma: 2.0                  # how much less the easy rows count
  plugin:                       # your own scmm.Loss
    file: null                  # a Python file of your own
    name: null                  # its class, if it has several
    options: {}                 # checked against that class's Options
  label_smoothing: 0.0          # share of a label that is spread over all classes
  class_weighting: 0.0          # weigh a class by frequency^-this: 0 none, 1 balanced
  start_at_prior: false         # the heads start from train's shares of the labels, and not at random
  speaker_bias: false           # the loss allows for each train speaker's usual labels, so none is memorised
  multitask: mtl                # mtl, stl, ram: shared trunk, a model a task, or relevance-aware
  task_weights: {}              # in the loss; 1 for a task not named
  relevance: predicted          # predicted, annotated: for ram; annotated leaks the labels

evaluate:
  splits: [dev, test]           # [dev] keeps test unseen while tuning
