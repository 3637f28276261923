"""Label Studio's full JSON export. Its JSON-MIN and CSV exports are flat records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from c2c_jax.formats import fields
from c2c_jax.formats.fields import Record
from c2c_jax.formats.intent_fields import IntentShape
from c2c_jax.formats.json_dialects import SpanRecords
from c2c_jax.formats.json_records import JsonRecords
from c2c_jax.storage.text_files import Source

# By preference. Predictions are read only from a file with no annotation at all.
_RESULT_SOURCES = ("annotations", "completions", "predictions")


@dataclass(frozen=True)
class LabelStudio(SpanRecords):
    name = "label-studio"

    span_keys: Sequence[str] = ("start", "end", "text", "labels")
    intent_shape: IntentShape = IntentShape(list)  # noqa: RUF009
    result_source: str = "annotations"
    data_key: str = "text"
    """The member of a task's `data` that has the text."""
    to_name: str = "text"
    labels_name: str = "label"
    choices_name: str = "intent"
    """The last three are the names of the `Text`, `Labels` and `Choices` tags of the project."""

    @staticmethod
    def matches(root: Any) -> bool:
        tasks = _filter_objects(root if isinstance(root, list) else [root])[:10]
        return any(
            isinstance(task.get("data"), dict) and any(key in task for key in _RESULT_SOURCES)
            for task in tasks
        )

    @classmethod
    def from_items(cls, items: Sequence[Any], source: Source, header: Record) -> JsonRecords:
        tasks = [task for task in _filter_objects(items) if isinstance(task.get("data"), dict)]
        used_sources = (key for key in _RESULT_SOURCES if any(task.get(key) for task in tasks))
        dialect = cls(result_source=next(used_sources, cls.result_source))
        results = [result for task in tasks for result in dialect._get_results(task) or ()]
        labels, choices = (
            [str(result.get("from_name")) for result in results if key in result["value"]]
            for key in ("labels", "choices")
        )
        to_name = next((str(r["to_name"]) for r in results if "to_name" in r), cls.to_name)
        word_counts = Counter[str]()
        for task in tasks:
            word_counts.update(
                {k: v.count(" ") for k, v in task["data"].items() if isinstance(v, str)}
            )
        data_keys = fields.find_keys(word_counts, [to_name, *fields.TEXT])
        return replace(
            dialect,
            data_key=[*data_keys, *dict(word_counts.most_common(1)), cls.data_key][0],
            to_name=to_name,
            labels_name=[*labels, cls.labels_name][0],
            choices_name=[*fields.find_keys(choices, fields.INTENT), *choices, cls.choices_name][0],
        )

    def _get_results(self, task: Record) -> list[Record] | None:
        """Returns the results of the ground truth, or else of the latest annotation, if any."""
        annotations = _filter_objects(task.get(self.result_source))
        if not (submitted := [a for a in annotations if not a.get("was_cancelled")]):
            return None
        chosen = max(
            reversed(submitted), key=lambda annotation: bool(annotation.get("ground_truth"))
        )
        return [
            r for r in _filter_objects(chosen.get("result")) if isinstance(r.get("value"), dict)
        ]

    def adapt_to(self, records: Sequence[Record]) -> JsonRecords:
        return self

    def flatten(self, item: Any) -> Record | None:
        if not (isinstance(item, dict) and isinstance(item.get("data"), dict)):
            raise ValueError(f'expected a task with "data", not {item!r:.60}')
        if (results := self._get_results(item)) is None:
            return None
        record = dict(item["data"]) | ({"id": item["id"]} if "id" in item else {})
        choices = (
            r["value"].get("choices") for r in results if r.get("from_name") == self.choices_name
        )
        text = record.pop(self.data_key, None)
        return record | {
            "text": text,
            "entities": [result["value"] for result in results if "labels" in result["value"]],
            "intent": next(choices, None),
        }

    def nest(self, record: dict[str, Any]) -> Any:
        values = [("labels", self.labels_name, span) for span in record.pop("entities")]
        if "intent" in record:
            values.append(("choices", self.choices_name, {"choices": record.pop("intent")}))
        results = [
            {"value": value, "from_name": from_name, "to_name": self.to_name, "type": result_type}
            for result_type, from_name, value in values
        ]
        task = {"id": record.pop("id")} if isinstance(record.get("id"), int) else {}
        data = {self.data_key: record.pop("text")} | record
        return task | {"data": data, self.result_source: [{"result": results}]}

    def describe(self) -> list[str]:
        names = f'"{self.labels_name}" and "{self.choices_name}" of "{self.result_source}"'
        return [f'text in "{self.data_key}"', f"spans and intents in {names}"]


def _filter_objects(value: Any) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
