"""What the audit makes of one row, and how much of a text it takes."""

from dataclasses import dataclass, field
from typing import Literal

from scmm.pipeline.artifacts.manifest import Clip
from scmm.pipeline.audit.comparing import Match
from scmm.pipeline.speech.words import Word

Verdict = Literal["match", "mismatch", "unsure"]
# Shares of a row's text: enough for a match, too little to be a recogniser's slips, and enough to move the row to.
ENOUGH, HARDLY_ANY, ELSEWHERE = 0.5, 0.3, 0.6
TELLING = 4  # words. A shorter text can be missed under laughter, so its absence alone proves nothing.


@dataclass
class Judgement:
    verdict: Verdict = "unsure"
    reason: str = ""
    heard: list[Word] = field(default_factory=list)
    match: Match = field(default_factory=Match)  # of the text with `heard`
    is_first_hearing: bool = True  # whose words have times in their files, and not in the clip
    is_confirmed: bool = False  # whether two hearings gave the same words
    repair: dict[str, Clip] = field(default_factory=dict)  # by modality: the clip that has the text, if one was found
    heard_in_repair: str = ""
