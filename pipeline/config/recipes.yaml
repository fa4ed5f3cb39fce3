# A recipe's settings are laid over the defaults. Its departures are printed, and head its params.yaml.
meld:
  summary: "SCMM on MELD: sBERT, openSMILE IS10, DenseNet"
  settings:
    <<: &scmm_paper
      text.sbert.model: sentence-transformers/all-mpnet-base-v2
      model.scmm.contrastive: printed
      train:
        {optimizer: adam, learning_rate: 1e-4, weight_decay: 0, patience: 55, averaging: 0, input_dropout: 0,
         class_weighting: 0, screen_modalities: false, seeds: [0, 1, 2]}
    corpus: {format: meld, root: data/MELD.Raw.tar.gz}
    video.extractor: densenet
  departures:
    - &selection The epoch is chosen on dev, over three seeds. The paper has one seed and does not say what it chose on.
    - &sbert The paper does not name its sBERT model; this is all-mpnet-base-v2.
    - &size The paper gives no widths, dropout, batch size or temperature. These are scmm's, and the model is far smaller.
    - IS10 keeps its 1,582 values, where the paper has 300.
    - DenseNet-121 has ImageNet's weights and sees whole frames. The paper does not name its weights.

meld-roberta:
  summary: SCMM on MELD's text, with RoBERTa-large's top layers fine-tuned on whole dialogues
  settings:
    corpus: {format: meld, root: data/MELD}
    text.extractor: finetuned
    text.finetuned: &roberta
      {model: FacebookAI/roberta-large, epochs: 3, batch_size: 2, learning_rate: 6e-5, layer_decay: 0.95,
       frozen_layers: 16, cache_frozen: true}
    audio.extractor: none
    video.extractor: none
    train: {learning_rate: 1e-4, patience: 3, seeds: [0, 1, 2]}
  departures:
    - It reads text alone, so the folder needs only MELD's three tables.
    - The encoder learns. On hardware that has bfloat16, text.finetuned.precision=bfloat16 saves time.

meld-llm:
  summary: SCMM on MELD's text, with a language model of 360 million weights that is tuned through LoRA
  settings:
    corpus: {format: meld, root: data/MELD}
    text.extractor: llm
    text.llm: &small_llm
      {prompt: "The {task} is {classes}.\n{answer}{dialogue}({speaker}'s {task}:",
       lora_rank: 16, frozen_layers: 10, layer: 22, epochs: 2, batch_size: 512, learning_rate: 3e-4}
    audio.extractor: none
    video.extractor: none
    train: {learning_rate: 1e-4, patience: 3, seeds: [0, 1, 2]}
  departures:
    - It reads text alone, so the folder needs only MELD's three tables.
    - The turns stand in the model's own message, which takes a fifth fewer tokens than the default prompt.
    - On hardware that has bfloat16, text.llm.precision=bfloat16 saves time.

meld-best:
  summary: The encoders of meld-roberta and meld-llm on MELD's text, with their own answers averaged
  settings:
    corpus: {format: meld, root: data/MELD}
    text: {extractor: [finetuned, llm], finetuned: *roberta, llm: *small_llm}
    audio.extractor: none
    video.extractor: none
    model.name: passthrough
  departures:
    - No dialogue model is trained, since SCMM on these encoders' vectors scored lower on dev.
    - It reads text alone, so the folder needs only MELD's three tables.
    - On hardware that has bfloat16, text.finetuned.precision and text.llm.precision can be set to it to save time.

meld-llm-7b:
  summary: "Unmeasured: a language model of 7 billion weights on MELD's text, tuned through LoRA on one GPU"
  settings:
    corpus: {format: meld, root: data/MELD}
    text.extractor: llm
    text.llm: {model: Qwen/Qwen2.5-7B-Instruct, precision: bfloat16, lora_rank: 16}
    audio.extractor: none
    video.extractor: none
    train: {learning_rate: 1e-4, patience: 3, seeds: [0, 1, 2]}
  departures:
    - It has never been run. By scmm's own sum of its memory, it fits a GPU of 24 GB.
    - It reads text alone, so the folder needs only MELD's three tables.

cmma:
  summary: "CMMA's six tasks: BERT, ResNet, VGGish, with relevance-aware heads"
  settings:
    corpus: {format: cmma, root: data/CMMA}
    text: {extractor: transformer, transformer.model: google-bert/bert-base-chinese, columns: [topic, profile]}
    audio.extractor: vggish
    video.resnet.model: resnet50
    model.name: cmma_trunk
    train:
      {tasks: [sentiment, emotion, sarcasm, humor, pride, love], multitask: ram, select_by: macro_f1, seeds: [0, 1, 2],
       optimizer: adam, learning_rate: 1e-3, weight_decay: 1e-4, epochs: 60, class_weighting: 1,
       screen_modalities: false}
  departures:
    - The trunk is a reconstruction, since the supplement does not describe it.
    - It uses the official split. The paper has five folds (corpus.split.folds), which share speakers.
    - RaM predicts relevance for itself. The annotated value (train.relevance) gives labels away.
    - The learning rate is 1e-3, where the paper has 1e-2, and rare classes are weighted up.
    - The encoders are frozen. The paper does not name its ResNet; this is ResNet-50.

cmma-best:
  summary: CMMA's six tasks on its text, with two frozen encoders and a linear model that looks past its speakers
  settings:
    corpus: {format: cmma, root: data/CMMA}
    text:
      extractor: [transformer, sbert]
      transformer: {model: google-bert/bert-base-chinese, layer: all}
      sbert.model: sentence-transformers/paraphrase-multilingual-mpnet-base-v2
    audio.extractor: none
    video.extractor: none
    model: {name: linear, linear: {speaker_mean: 2, dialogue_mean: 1}}
    train:
      {tasks: [sentiment, emotion, sarcasm, humor, pride, love], select_by: macro_f1, seeds: [0, 1, 2], batch_size: 64,
       learning_rate: 3e-4, patience: 3, averaging: 0.9, input_dropout: 0.5, class_weighting: 0.8, start_at_prior: true,
       speaker_bias: true, multitask: stl}
  departures:
    - It reads text alone, without topic or profile, so the folder needs only CMMA's tables.
    - The share of each label varies widely along the train table, which train.speaker_bias allows for.

ravdess-best:
  summary: "Late fusion on RAVDESS's five folds of actors: fine-tuned whisper-small, and face action units"
  settings:
    corpus: {format: table, root: data/ravdess, split: {column: fold, by: speaker}}
    text.extractor: none
    audio:
      extractor: finetuned
      finetuned: {model: openai/whisper-small, frozen_layers: 5, layer: 7, step_dropout: 0.7, epochs: 6, select_by: accuracy}
    video: {extractor: precomputed, precomputed.file: data/ravdess/face-action-units.npz}
    model.name: late_fusion
    train:
      select_by: accuracy
      batch_size: 32
      learning_rate: 1e-3
      label_smoothing: 0.2
      modality_dropout: 0
      schedule: linear
      epochs: 20
      select_from_epoch: 20  # two actors are too few to choose an epoch
      seeds: [0, 1, 2]
  departures:
    - The folder needs utterances.csv with the columns speaker and fold, and OpenFace's action units by id.
    - The folds are those of Luna-Jiménez et al. 2022. Two of each fold's training actors are set aside as its dev.
    - The settings were chosen once for all folds, on dev actors, whom other folds test.

iemocap-6:
  summary: SCMM on IEMOCAP's six classes
  settings: &iemocap
    <<: *scmm_paper
    corpus: {format: iemocap, root: data/IEMOCAP}
    video: {extractor: densenet, faces.detector: yunet}
    model.scmm: {window_past: 5, window_future: 5, biased_layers: 6}
    train.batch_size: 4
  departures:
    - *selection
    - *sbert
    - *size
    - &cogmen The paper takes COGMEN's audio and video vectors (use `precomputed`). These are IS10, and DenseNet on faces.
    - &context Utterances of other classes stay in their dialogues as unlabelled context.

iemocap-4:
  summary: SCMM on IEMOCAP's four classes
  settings:
    <<: *iemocap
    corpus.relabel: {emotion: {excited: null, frustrated: null}}
  departures: [*selection, *sbert, *size, *cogmen, *context]

mosei:
  summary: "SCMM on MOSEI: sBERT, 640 mel bands, Facet"
  settings:
    <<: *scmm_paper
    corpus: {format: mosei, root: data/MOSEI}
    audio: {extractor: mel, mel.bands: 640}
    video: {extractor: precomputed, precomputed.file: data/MOSEI/CMU_MOSEI_VisualFacet42.csd}
    model.scmm.beta: 0.2
  departures:
    - *selection
    - *sbert
    - *size
    - An utterance with several emotions gets one. The paper does not say how it chose.
    - Mel bands need the raw audio, which is no longer distributed. Without it, read COVAREP with `precomputed`.

emorynlp:
  summary: SCMM on EmoryNLP, in the tables and clips that MELD's authors published
  settings:
    corpus:
      format: table
      root: data/EmoryNLP
      files: {train: emorynlp_train_final.csv, dev: emorynlp_dev_final.csv, test: emorynlp_test_final.csv}
      columns:
        id: sea{Season}_ep{Episode}_sc{Scene_ID}_utt{Utterance_ID}
        dialogue: [Season, Episode, Scene_ID]
        turn: Utterance_ID
        text: Utterance
        media: emorynlp_{split}_splits/{id}.mp4
        start: null  # the times are the episode's
    text.sbert.model: sentence-transformers/all-mpnet-base-v2
    train.seeds: [0, 1, 2]
  departures:
    - These tables have 9,489 of the 12,606 utterances, so scores do not compare with those on the whole text corpus.

mustard-pp:
  summary: SCMM on MUStARD++'s sarcasm, over five folds of scenes
  settings:
    corpus:
      format: table
      root: data/MUStARD_Plus_Plus
      files: mustard++_text.csv
      columns: {id: KEY, dialogue: SCENE, text: SENTENCE, media: "final_utterance_videos/{KEY}.mp4", start: null}
      targets: {valence: continuous, arousal: continuous}
      split: {folds: 5, seed: 18}  # scenes 2_161 and 2_558 end in the same utterance, and this seed never parts them
    text.sbert.model: sentence-transformers/all-mpnet-base-v2
    train: {tasks: [sarcasm], seeds: [0, 1, 2]}
  departures:
    - The folds are not the paper's. Each has a dev of its own, and they share speakers and shows.
    - A scene's earlier turns are unlabelled context, and only their text is read. The paper also uses their video.

crema-d:
  summary: SCMM on CREMA-D's sound and picture, over five folds of actors
  settings:
    corpus:
      format: table
      root: data/CREMA-D
      files: SentenceFilenames.csv
      columns:
        id: Filename
        "{speaker}_{sentence}_{emotion}_{level}": Filename
        audio: AudioWAV/{Filename}.wav
        video: VideoFlash/{Filename}.flv
      relabel: {emotion: {ANG: anger, DIS: disgust, FEA: fear, HAP: happy, NEU: neutral, SAD: sad}}
      split: {by: speaker, folds: 5}
    text.extractor: none
    audio: {extractor: whisper, whisper: {model: openai/whisper-small, layer: all}}
    train: {select_by: accuracy, batch_size: 32, seeds: [0, 1, 2]}
  departures:
    - The label is the emotion that the actor was asked for. The paper studies the raters' votes.
    - There is no official split. These folds keep actors apart, so scores do not compare with a random split's.

ch-sims:
  summary: SCMM on CH-SIMS's sentiment score, with a Chinese BERT
  settings:
    corpus:
      format: table
      root: data/SIMS
      files: label.csv
      columns:  # by number, since it has no header row
        {id: "{1}_{2}", text: 3, sentiment_score: 4, sentiment: 8, split: 9, media: "Raw/{1}/{2}.mp4", dialogue: null}
      targets: {sentiment_score: continuous}
    text: {extractor: transformer, transformer.model: google-bert/bert-base-chinese}
    train: {tasks: [sentiment_score], select_by: mae, batch_size: 32, seeds: [0, 1, 2]}
  departures:
    - It learns the joint label alone. The paper also learns a label for each modality.
    - The features are IS10 and ResNet on whole frames. The paper has librosa's and OpenFace's.
    - The official split puts clips of one video into several splits, so each clip is read without context.

msp-podcast:
  summary: SCMM on MSP-Podcast's eight emotions and three ratings, from a layer of whisper-small
  settings:
    corpus:
      format: table
      root: data/MSP-Podcast
      files: Labels/labels_consensus.csv
      columns:
        {id: FileName, split: Split_Set, speaker: SpkrID, audio: "Audios/{FileName}",
         emotion: EmoClass, arousal: EmoAct, valence: EmoVal, dominance: EmoDom}
      targets: {arousal: continuous, valence: continuous, dominance: continuous}
      classes: {emotion: [A, S, H, U, F, D, C, N, O, X]}
      relabel:
        emotion:
          {A: angry, S: sad, H: happy, U: surprise, F: fear, D: disgust, C: contempt, N: neutral, O: null, X: null}
      split.names: {Train: train, Development: dev, Test1: test, Test2: null, Test3: null}
    text.extractor: none
    audio: {extractor: whisper, whisper: {model: openai/whisper-small, layer: 6}}
    video.extractor: none
    train:
      {tasks: [emotion, arousal, valence, dominance], select_by: [macro_f1, ccc], batch_size: 128, class_weighting: 1,
       seeds: [0, 1, 2]}
  departures:
    - Test is Test1, and Test2 is left out (corpus.split.names). The challenges score Test3, whose labels are secret.
    - Rows marked "other" or "no agreement" have no emotion, and keep their ratings.
    - One model learns all four tasks on a frozen encoder. The challenges' baselines each fine-tune WavLM-large.
