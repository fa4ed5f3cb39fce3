"""Each recipe that maps a table, on a few invented rows in its publisher's layout."""

import re
from itertools import product

import pytest
from ruamel.yaml import YAML

from scmm.pipeline.config.recipes import recipes
from tests.pipeline.stages.commands import CHECKOUT

SPLITS = ("train", "dev", "test")


@pytest.fixture
def prepare(workspace):
    def run(settings, tables, media):
        workspace.settings = {}
        root = workspace.set(settings).config.corpus.root
        # `prepare` reads a clip only to hash it.
        for name, lines in (tables | {file: [file] for file in media}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return workspace.run("prepare").manifest

    return run


def whole_files(row):
    assert all(clip.span.start is None and clip.span.end is None for clip in row.clips.values())
    return {modality: clip.file for modality, clip in row.clips.items()}


def emorynlp_in_the_manual():
    section = (CHECKOUT / "docs/published.md").read_text(encoding="utf-8").partition("## EmoryNLP")[2]
    lines = re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1]
    assert len(lines.splitlines()) <= 6
    return YAML(typ="safe").load(lines)


@pytest.mark.parametrize("source", ["recipe", "manual"])
def test_emorynlp_has_a_dialogue_for_each_scene_of_an_episode_and_whole_clips(prepare, source):
    tables = {
        f"emorynlp_{split}_final.csv": [
            "Utterance,Speaker,Emotion,Scene_ID,Utterance_ID,Season,Episode,Start_Time,End_Time",
            f"\"Well, hello.\",['Ann Lee'],Joyful,1,2,1,{episode},00:09:04.500,00:09:07.250",
            f"Go away.,\"['Ann Lee', 'Bob Ray']\",Mad,1,10,1,{episode},00:09:01.000,00:09:02.000",
            f"Not now.,['Bob Ray'],Mad,1,1,2,{episode},00:00:01.000,00:00:02.000",
        ]
        for episode, split in enumerate(SPLITS, 1)
    }
    expected = [
        (
            split,
            f"{season}_{episode}_1",
            turn,
            *said,
            f"emorynlp_{split}_splits/sea{season}_ep{episode}_sc1_utt{turn}.mp4",
        )
        for episode, split in enumerate(SPLITS, 1)
        for season, turn, *said in [
            (1, 2, "['Ann Lee']", "Well, hello.", "joyful"),
            (1, 10, "['Ann Lee', 'Bob Ray']", "Go away.", "mad"),
            (2, 1, "['Bob Ray']", "Not now.", "mad"),
        ]
    ]
    settings = recipes()["emorynlp"].settings if source == "recipe" else emorynlp_in_the_manual()
    rows = prepare(settings, tables, [row[-1] for row in expected]).utterances
    assert [
        (row.split, row.dialogue, row.turn, row.speaker, row.text, row.labels["emotion"], whole_files(row)["video"])
        for row in rows
    ] == expected


def test_mustards_context_is_unlabelled_and_stays_before_its_utterance_in_every_fold(prepare):
    scenes = [f"1_{number}" for number in range(10)]
    lines = [
        "SCENE,KEY,SENTENCE,END_TIME,SPEAKER,SHOW,Sarcasm,Sarcasm_Type,Implicit_Emotion,Explicit_Emotion,Valence,Arousal"
    ]
    for number, scene in enumerate(scenes):
        lines += [
            f"{scene},{scene}_c_00,It rains.,0:08,ANN,SHOW,,,,,,",
            f"{scene},{scene}_c_01,Again?,0:1,BOB,SHOW,,,,,,",
            f'{scene},{scene}_u,"Oh, good.",0:02.430000,ANN,SHOW,{number % 2},PRO,Anger,Neutral,3,7',
        ]
    media = [f"final_utterance_videos/{scene}_u.mp4" for scene in scenes]
    rows = prepare(recipes()["mustard-pp"].settings, {"mustard++_text.csv": lines}, media).utterances
    assert [(row.id, row.dialogue, row.turn, row.speaker, row.text, row.labels, whole_files(row)) for row in rows] == [
        row
        for number, (scene, file) in enumerate(zip(scenes, media, strict=True))
        for row in [
            (f"{scene}_c_00", scene, 0, "ANN", "It rains.", {}, {}),
            (f"{scene}_c_01", scene, 1, "BOB", "Again?", {}, {}),
            (f"{scene}_u", scene, 2, "ANN", "Oh, good.", {"sarcasm": str(number % 2)}, {"audio": file, "video": file}),
        ]
    ]
    assert len({(row.dialogue, row.folds) for row in rows}) == len(scenes)
    assert {(len(row.folds), row.folds.count("test")) for row in rows} == {(5, 1)}


def test_crema_d_reads_actor_and_emotion_from_the_name_and_keeps_actors_apart(prepare):
    emotions = {"ANG": "anger", "DIS": "disgust", "FEA": "fear", "HAP": "happy", "NEU": "neutral", "SAD": "sad"}
    expected = [
        (
            name,
            str(actor),
            {"emotion": emotions[code]},
            {"audio": f"AudioWAV/{name}.wav", "video": f"VideoFlash/{name}.flv"},
        )
        for actor, code in product(range(2001, 2011), emotions)
        for name in [f"{actor}_ABC_{code}_XX"]
    ]
    lines = ['"Stimulus_Number","Filename"', *(f'{number},"{row[0]}"' for number, row in enumerate(expected, 1))]
    media = [file for row in expected for file in row[-1].values()]
    rows = prepare(recipes()["crema-d"].settings, {"SentenceFilenames.csv": lines}, media).utterances
    assert [(row.id, row.speaker, row.labels, whole_files(row)) for row in rows] == expected
    assert len({(row.speaker, row.folds) for row in rows}) == 10
    assert {(len(row.folds), row.folds.count("test")) for row in rows} == {(5, 1)}


def test_ch_sims_keeps_its_first_row_its_split_and_its_scale(prepare):
    lines = [
        "video_0001,0001,今天真糟糕,-1.0,-0.8,0.0,0.2,Negative,train",
        "video_0001,0002,太好了！,0.8,1.0,0.6,0.4,Positive,train",
        "video_0001,0003,他在门口,0.0,0.2,0.2,0.2,Neutral,valid",
        "video_0002,0001,我不去,-0.2,0.0,0.4,0.6,Negative,test",
    ]
    media = ["Raw/video_0001/0001.mp4", "Raw/video_0001/0002.mp4", "Raw/video_0001/0003.mp4", "Raw/video_0002/0001.mp4"]
    manifest = prepare(recipes()["ch-sims"].settings, {"label.csv": lines}, media)
    rows = manifest.utterances
    assert [(row.id, row.split, row.text, float(row.labels["sentiment_score"])) for row in rows] == [
        ("video_0001_0001", "train", "今天真糟糕", -1),
        ("video_0001_0002", "train", "太好了！", 0.8),
        ("video_0001_0003", "dev", "他在门口", 0),
        ("video_0002_0001", "test", "我不去", -0.2),
    ]
    assert [whole_files(row) for row in rows] == [{"audio": file, "video": file} for file in media]
    assert len({row.dialogue for row in rows}) == 4
    assert manifest.kinds == {"sentiment_score": "continuous from -1 to 1"}


def test_msp_podcast_tests_on_test1_and_keeps_the_ratings_of_rows_without_an_emotion(prepare):
    names = ("angry", "sad", "happy", "surprise", "fear", "disgust", "contempt", "neutral", None, None)
    given = [
        *((code, "Train", name, "train") for code, name in zip("ASHUFDCNOX", names, strict=True)),
        ("N", "Development", "neutral", "dev"),
        ("A", "Test1", "angry", "test"),
        ("A", "Test2", None, None),
    ]
    files = [f"MSP-PODCAST_0001_{number:04}.wav" for number in range(len(given))]
    lines = ["FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set"]
    lines += [f"{files[n]},{code},1.{n},3.{n},5.{n},{n},Female,{part}" for n, (code, part, _, _) in enumerate(given)]
    tables, media = {"Labels/labels_consensus.csv": lines}, [f"Audios/{file}" for file in files]
    rows = prepare(recipes()["msp-podcast"].settings, tables, media).utterances
    assert [(row.id, row.split, row.speaker, row.labels.get("emotion"), whole_files(row)) for row in rows] == [
        (files[n], split, str(n), name, {"audio": media[n]}) for n, (_, _, name, split) in enumerate(given) if split
    ]
    assert [[float(row.labels[task]) for task in ("arousal", "valence", "dominance")] for row in rows] == [
        [float(f"{whole}.{n}") for whole in (1, 3, 5)] for n in range(len(given) - 1)
    ]
