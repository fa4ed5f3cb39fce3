"""The tokens of a prompt's parts: the header that all turns share, a line for each turn, and the questions."""

import re
from datetime import date
from typing import Any

from jinja2 import TemplateError

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.llm.options import PLACEHOLDER, LlmOptions

Tokens = list[int]
_MESSAGE = "SCMM-MESSAGE"
_TODAY = date(2024, 7, 26)  # Llama's template writes the date, which would change the vectors daily
_LOOKS_SPECIAL = re.compile(r"<.+>|\[.+\]")


class Prompt:
    """`{answer}` is where the user's message ends and the model's own begins. Without it, that is at the end."""

    def __init__(self, tokenizer: Any, options: LlmOptions) -> None:
        self.tokenizer, self.classes = tokenizer, options.classes
        # Markers such as Qwen's <think> are not declared special, so a text could still write them.
        added = tokenizer.added_tokens_decoder.values()
        markers = [one.content for one in added if not one.special and _LOOKS_SPECIAL.fullmatch(one.content)]
        tokenizer.add_tokens(markers, special_tokens=True)
        opening, self.handover = _chat_template(tokenizer, options.source)
        prompt = options.template + "{answer}" * ("{answer}" not in options.template)
        header, self.question = (prompt if self.handover else prompt.replace("{answer}", "")).split("{dialogue}")
        self.header = opening + self._tokens([self._line_a_task(part) for part in header.split("{answer}")])
        if not (self.handover or self.question.strip()):
            raise ScmmError("text.llm.prompt asks nothing. Write a question after {dialogue}, such as `{task}:`.")
        self.names = {task: self._names(names) for task, names in options.classes.items()}

    def line(self, turn: Turn) -> Tokens:
        speaker = f"{_on_one_line(turn.speaker)}: " if turn.speaker else ""
        return self._plain(f"{speaker}{_on_one_line(turn.text)}\n")

    def questions(self, turn: Turn) -> list[Tokens]:
        """One for each task."""
        own = {"speaker": _on_one_line(turn.speaker) or "The speaker", "text": _on_one_line(turn.text)}
        parts = self.question.rstrip(" ").split("{answer}")
        return [self._tokens([_filled(part, own | self._of_task(task)) for part in parts]) for task in self.classes]

    def _names(self, names: tuple[str, ...]) -> list[Tokens]:
        """As they would follow the question. A name that begins another needs an end, or it would always win."""
        space = "" if self.question.endswith(("{answer}", "\n")) else " "
        end = "\n" * any(one != other and other.startswith(one) for one in names for other in names)
        return [self._plain(f"{space}{name}{end}", after=":" if space else "\n") for name in names]

    def _of_task(self, task: str) -> dict[str, str]:
        *others, last = self.classes[task] or ("a number",)
        return {"task": task, "classes": f"{', '.join(others)} or {last}" if others else last}

    def _line_a_task(self, header: str) -> str:
        """A line that names the task or its classes is written for each task."""
        lines = header.splitlines(keepends=True)
        return "".join(
            _filled(line, self._of_task(task))
            for line in lines
            for task in list(self.classes)[: None if PLACEHOLDER.search(line) else 1]
        )

    def _tokens(self, messages: list[str]) -> Tokens:
        """Of one text, or of the end of the user's message and the start of the model's."""
        first, *answer = map(self._plain, messages)
        return first + self.handover + answer[0] if answer else first

    def _plain(self, text: str, after: str = "\n") -> Tokens:
        """As within a longer text, since SentencePiece would start each part with a space."""
        before, both = self.tokenizer(
            [after, after + text], add_special_tokens=False, split_special_tokens=True, verbose=False
        )["input_ids"]
        if both[: len(before)] == before:
            return both[len(before) :]
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)


def _chat_template(tokenizer: Any, model: str) -> tuple[Tokens, Tokens]:
    """What comes before the user's message, and what leads from it to the model's."""
    if not tokenizer.chat_template:
        return [token for token in tokenizer.encode("a")[:1] if token == tokenizer.bos_token_id], []
    try:
        opening, handover = tokenizer.apply_chat_template(
            [{"role": "user", "content": _MESSAGE}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            strftime_now=_TODAY.strftime,
        ).split(_MESSAGE)
    except (TemplateError, TypeError, ValueError) as error:
        raise ScmmError(f"The chat template of {model} cannot hold one plain message: {error}") from error
    return tokenizer.encode(opening, add_special_tokens=False), tokenizer.encode(handover, add_special_tokens=False)


def _filled(template: str, values: dict[str, str]) -> str:
    """In one pass, so that braces in a value mean nothing."""
    return PLACEHOLDER.sub(lambda match: values[match[1]], template)


def _on_one_line(text: str) -> str:
    """Or a text could pass for another speaker's turn."""
    return " ".join(text.split())
