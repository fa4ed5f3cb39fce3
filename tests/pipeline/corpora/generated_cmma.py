"""Writes a small synthetic corpus in CMMA's layout, encoding and spelling."""

import csv
from dataclasses import dataclass

import numpy as np

from tests.media import clock_frames, clock_sound, write_media

CLASSES = {
    "sentiment": ("negative", "neutral", "positive"),
    "emotion": ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise"),
    "sarcasm": ("none", "sarcastic"),
    "humor": ("none", "humor"),
    "pride": ("none", "pride"),
    "love": ("none", "immediate", "growing", "empty"),
}
SPEAKERS = ("张伟", "李娜", "王芳")  # the last has no profile
FPS, RATE = 10, 16_000
_HEADER = (
    "ConversationID,UtteranceID,Utterance,Speaker,StartTime,EndTime,Emotion,Sentiment,Sarcasm,Humor,"
    "Relevancy(Emo→Sen),Relevancy(Sar→Hum),Pride,Love"
)


@dataclass(frozen=True)
class Turn:
    """What was written. Turn n, from 1, lies within second n - 1 of its conversation."""

    split: str
    dialogue: str
    turn: int
    speaker: str
    text: str
    start: float
    end: float
    labels: dict[str, str]
    relevance: tuple[int, int]  # emotion → sentiment, sarcasm → humor

    @property
    def id(self):
        return f"{self.dialogue}_U_{self.turn}"


def generate_cmma(root, conversations=None, turns=4, media="conversation"):
    """Returns the turns in order. Their text gives all six labels away; seven turns in a row have every class.

    `conversations` is a count for each split. `media` is "conversation" or "utterance", for one .mp4 and one
    .wav of each, or None. Either way its grey and pitch tell the time in the conversation (see tests/media.py),
    for up to 12 turns.
    """
    splits = [split for split, n in (conversations or {"train": 4, "dev": 2, "test": 2}).items() for _ in range(n)]
    written = [
        _turn(split, n + 1, turn + 1, n * turns + turn) for n, split in enumerate(splits) for turn in range(turns)
    ]
    for split in dict.fromkeys(splits):
        header = _HEADER.replace("Conversation", "Coversation") if split == "test" else _HEADER
        _write(root / f"{split}.csv", header, [_cells(turn) for turn in written if turn.split == split])
    topics = [(f"C_{n + 1}", f"几个朋友在家里谈论第{n + 1}件事情") for n in range(len(splits))]
    _write(root / "CMMA-TopicDescription.csv", "ConversationID,TopicDescription", topics)
    _write(
        root / "CMMA-RoleIntroduction.csv",
        "Speaker,Gender,Profession,Personality,Age（少年、青年、中年、老年）",
        [("张伟", "男", "教师", "性格开朗，喜欢说笑", "中年"), ("李娜", "女", "医生", "做事认真，不爱说话", "青年")],
    )
    for turn in written:
        number = int(turn.dialogue.removeprefix("C_"))
        if media == "utterance":
            _record(root, turn.id, number, turn.start, turn.end, turns)
        elif media == "conversation" and turn.turn == 1:
            _record(root, turn.dialogue, number, 0, turns, turns)
    return written


def _turn(split, conversation, turn, count):
    # The divisors keep the two-class tasks from being copies of each other.
    steps = {"humor": count // 2, "pride": count // 3}
    labels = {task: names[steps.get(task, count) % len(names)] for task, names in CLASSES.items()}
    text = f"我觉得这件事情很有意思 第{count}句 " + " ".join(f"{task}-{name}" for task, name in labels.items())
    times, relevance = (round(turn - 0.8, 1), round(turn - 0.2, 1)), (count % 5 - 2, count // 2 % 5 - 2)
    return Turn(split, f"C_{conversation}", turn, SPEAKERS[count % 3], text, *times, labels, relevance)


def _cells(turn):
    times = (f"00:00:{time:06.3f}".replace(".", ",") for time in (turn.start, turn.end))
    first = (turn.labels[task] for task in ("emotion", "sentiment", "sarcasm", "humor"))
    last = (turn.labels[task] for task in ("pride", "love"))
    return [turn.dialogue, turn.id, turn.text, turn.speaker, *times, *first, *turn.relevance, *last]


def _write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="gb18030", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def _record(root, name, conversation, start, end, seconds):
    """Width and a faint noise differ by conversation, or their files would be one to the cache."""
    frames = clock_frames(seconds, FPS, (64 + 2 * conversation, 48))[round(start * FPS) : round(end * FPS)]
    write_media(root / "video" / f"{name}.mp4", [(time - start, pixels) for time, pixels in frames], fps=FPS)
    sound = clock_sound(seconds, RATE)[round(start * RATE) : round(end * RATE)]
    noise = np.random.default_rng(conversation).normal(0, 0.001, len(sound))
    write_media(root / "audio" / f"{name}.wav", sound=sound + noise, rate=RATE)
