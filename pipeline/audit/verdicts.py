"""Whether each row's clip holds its text, and where else the words are if it does not."""

from collections.abc import Collection, Sequence

from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.audit.comparing import Comparer, Match, length_in_words, tokens
from scmm.pipeline.audit.inspectors import Inspection
from scmm.pipeline.audit.judgement import ELSEWHERE, ENOUGH, HARDLY_ANY, TELLING, Judgement, Verdict
from scmm.pipeline.audit.listening import Listener
from scmm.pipeline.audit.repairs import Search
from scmm.pipeline.corpora.corrections import MASKED
from scmm.pipeline.speech.recogniser import WINDOW
from scmm.pipeline.speech.words import Word, text_of

SILENCE = -60  # decibels
_FASTEST_SPEECH = 30  # letters a second; talk is at about half of that


class Judge:
    def __init__(
        self,
        rows: Sequence[Utterance],
        sounds: Sequence[Inspection | None],
        listener: Listener,
        fixed: Collection[str] = (),
    ) -> None:
        """The rows with the ids `fixed` get no repair."""
        self.rows, self.sounds, self.listener, self.fixed = rows, sounds, listener, fixed
        self.comparer = Comparer(row.text for row in rows)
        self.clips = {n: rows[n].clips["audio"] for n, sound in enumerate(sounds) if sound and not sound.problem}
        self.judgements: list[Judgement] = []

    def judge_all(self) -> list[Judgement]:
        """Whisper sometimes skips a sentence, or gives it to the clip beside. So no row is blamed on one hearing."""
        audible = [number for number in self.clips if not self._is_silent(number)]
        self.listener.hear_around(*self._clips_and_lengths(audible))
        self.judgements = list(map(self._first_hearing, range(len(self.rows))))
        doubted = [n for n in audible if self._is_unheard(n) and self._could_hold(n) and self._seconds(n) <= WINDOW]
        self._hear_again(doubted, "listening again", alone=False)
        self._find_repairs()
        blamed = (number for number in doubted if self._verdict(number)[0] == "mismatch")
        self._hear_again([n for n in blamed if not self.judgements[n].is_confirmed], "listening alone", alone=True)
        search = self._search()  # anew, since that hearing may have found more rows in their clips
        for number, judgement in enumerate(self.judgements):
            if judgement.repair and not (
                self._is_unheard(number) and search.may_take(number, judgement.repair["audio"])
            ):
                judgement.repair = {}
        self._give_verdicts()
        return self.judgements

    def _give_verdicts(self) -> None:
        for number, judgement in enumerate(self.judgements):
            judgement.verdict, judgement.reason = self._verdict(number)

    def _search(self) -> Search:
        self._give_verdicts()
        return Search(self.rows, self.clips, self.judgements, self.fixed, self.listener, self.comparer)

    def _seconds(self, number: int) -> float:
        return sound.seconds if (sound := self.sounds[number]) else 0

    def _is_silent(self, number: int) -> bool:
        return bool((sound := self.sounds[number]) and sound.decibels < SILENCE)

    def _clips_and_lengths(self, numbers: list[int]) -> tuple[list[Clip], list[float]]:
        return [self.clips[number] for number in numbers], list(map(self._seconds, numbers))

    def _first_hearing(self, number: int) -> Judgement:
        words = [one.word for one in self.listener.within(self.clips[number])] if number in self.clips else []
        return Judgement(heard=words, match=self._find(self.rows[number].text, words))

    def _is_unheard(self, number: int) -> bool:
        is_expected = bool(tokens(self.rows[number].text)) and not self._is_masked(number)
        return is_expected and self.judgements[number].match.share < ENOUGH

    def _is_masked(self, number: int) -> bool:
        return any(kind.startswith("audio") and cause.endswith(MASKED) for kind, cause in self.rows[number].problems)

    def _could_hold(self, number: int) -> bool:
        return len("".join(tokens(self.rows[number].text))) <= _FASTEST_SPEECH * self._seconds(number)

    def _find(self, text: str, words: Sequence[Word]) -> Match:
        return self.comparer.find(text, [word.text for word in words])

    def _hear_again(self, numbers: list[int], label: str, alone: bool) -> None:
        """The hearing that has more of the text stands, or the later if neither has any to speak of."""
        hearings = self.listener.hear_again(*self._clips_and_lengths(numbers), label, alone)
        for number, words in zip(numbers, hearings, strict=True):
            judgement, match = self.judgements[number], self._find(self.rows[number].text, words)
            before = text_of(judgement.heard)
            judgement.is_confirmed = length_in_words(before) > 1 and self._find(before, words).share >= ELSEWHERE
            if match.share >= judgement.match.share or judgement.match.share < HARDLY_ANY:
                judgement.heard, judgement.match, judgement.is_first_hearing = words, match, False

    def _find_repairs(self) -> None:
        """A repair stands only if its clip, heard anew, has the text, and clearly more of it than the row's own."""
        found = self._search().candidates(list(filter(self._is_unheard, range(len(self.rows)))))
        lengths = {
            n: sum((one.span.end or 0) - (one.span.start or 0) for one in found[n]["audio"].pieces) for n in found
        }
        for alone in (False, True):
            numbers = [number for number in found if lengths[number] <= WINDOW and not self.judgements[number].repair]
            clips, label = [found[number]["audio"] for number in numbers], "listening to repairs" + " alone" * alone
            hearings = self.listener.hear_again(clips, [lengths[number] for number in numbers], label, alone)
            for number, words in zip(numbers, hearings, strict=True):
                judgement, share = self.judgements[number], self._find(self.rows[number].text, words).share
                if share >= max(ENOUGH, judgement.match.share + HARDLY_ANY):
                    judgement.repair, judgement.heard_in_repair = found[number], text_of(words)

    def _verdict(self, number: int) -> tuple[Verdict, str]:
        judgement, text = self.judgements[number], self.rows[number].text
        share = judgement.match.share
        if not tokens(text):
            return "unsure", "the row has no words to listen for"
        if share >= ENOUGH:
            return "match", "the clip has its words"
        if judgement.repair:
            return "mismatch", "its words are nearby, outside the clip"
        if number not in self.clips:
            return "unsure", "its sound is masked" if self._is_masked(number) else "the row has no usable sound"
        if self._is_silent(number):
            return "mismatch", "the clip is silent"
        if not self._could_hold(number):
            return "mismatch", "the clip is too short for its words"
        if length_in_words(text) < TELLING:
            return "unsure", "its few words were not made out"
        if share >= HARDLY_ANY:
            return "unsure", "only some of its words were made out"
        return "mismatch", "other words were heard" if judgement.heard else "no speech was heard"
