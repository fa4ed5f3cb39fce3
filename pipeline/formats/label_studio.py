"""Label Studio's exports: its JSON file, and the JSON that it puts in a label's cell."""

from typing import Any

from scmm.errors import ScmmError

_ANSWERS = ("choices", "taxonomy", "rating", "number")  # and `labels`, `timelinelabels` and so on


def is_export(record: dict[str, Any]) -> bool:
    annotations = record.get("annotations")
    is_listed = isinstance(annotations, list) and all(isinstance(one, dict) and "result" in one for one in annotations)
    return is_listed and isinstance(record.get("data"), dict)


def annotation_rows(task: dict[str, Any], origin: str) -> list[dict[str, Any]]:
    """A row an annotation, as in its CSV export. A task that nobody answered is one row without labels."""
    utterance, rows = {"id": task.get("id")} | task["data"], []
    for annotation in (one for one in task["annotations"] if not one.get("was_cancelled")):
        answers: dict[str, list[Any]] = {}
        for result in annotation["result"] or []:
            match result:
                case {"from_name": str(name), "value": value}:
                    answers.setdefault(name, []).append(value)
        for name in answers.keys() & utterance.keys():
            raise ScmmError(f"{origin}: {name} is both in the task's data and an answer. Rename or remove one.")
        who = annotation.get("completed_by")
        rows.append(utterance | {"annotator": who.get("id") if isinstance(who, dict) else who} | answers)
    return rows or [utterance]


def answer_in(region: dict[Any, Any]) -> list[tuple[str, ...]] | None:
    """What was chosen, each as its path through a taxonomy or a path of one. None if the object is no answer."""
    keys = [key for key in region if key in _ANSWERS or str(key).endswith("labels")]
    if len(keys) != 1:
        return None
    chosen = region[keys[0]] if isinstance(region[keys[0]], list) else [region[keys[0]]]
    paths = [one if isinstance(one, list) and keys == ["taxonomy"] else [one] for one in chosen]
    is_plain = all(path and all(isinstance(name, str | int | float) for name in path) for path in paths)
    return [tuple(map(str, path)) for path in paths] if is_plain else None
