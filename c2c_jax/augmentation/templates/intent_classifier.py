"""A naive Bayes classifier of templates by intent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from c2c_jax.data.templates import Part, Template

_SMOOTHING = 0.1
_MAX_CACHED_PROBABILITIES = 2**22


class NaiveBayesIntentClassifier:
    def __init__(self, templates: Sequence[Template]):
        self._known = set(templates)
        sizes = Counter(template.intent for template in templates)
        self._columns = {intent: column for column, intent in enumerate(sizes)}
        # Sparse, since words and intents both grow with the corpus and few pairs occur.
        self._counts: dict[Part, Counter[int]] = defaultdict(Counter)
        self._totals = [0] * len(sizes)
        for template in templates:
            column, parts = self._columns[template.intent], set(template.normalize_parts())
            self._totals[column] += len(parts)
            for part in parts:
                self._counts[part][column] += 1
        self._singletons = {part for part, counts in self._counts.items() if counts.total() == 1}
        self._smoothing_total = _SMOOTHING * len(self._counts)
        self._denominators = np.array(self._totals) + self._smoothing_total
        max_row_count = _MAX_CACHED_PROBABILITIES // max(len(sizes), 1)
        self._get_log_probabilities = lru_cache(max_row_count)(self._compute_log_probabilities)

    def compute_margin(self, template: Template, hidden: Iterable[Part] = ()) -> float:
        """Returns the log-likelihood of the template's intent minus that of the best other one.

        The `hidden` parts are ignored. A training template is left out of the counts.
        """
        if len(self._columns) == 1:
            return np.inf
        own, parts = self._columns[template.intent], list(dict.fromkeys(template.normalize_parts()))
        is_known = template in self._known
        shown = [part for part in parts if part not in hidden and part in self._counts]
        if is_known:
            shown = [part for part in shown if part not in self._singletons]
        if not shown:
            return 0.0
        rows = np.array(list(map(self._get_log_probabilities, shown)))
        if is_known:  # Leaving it out changes only its own intent's column.
            total = self._totals[own] - len(parts) + self._smoothing_total
            counts = (self._counts[part][own] - 1 for part in shown)
            rows[:, own] = np.log([(count + _SMOOTHING) / total for count in counts])
        scores = rows.sum(axis=0)
        own_score, scores[own] = scores[own], -np.inf
        return float(own_score - scores.max())

    def _compute_log_probabilities(self, part: Part) -> np.ndarray:
        """Returns the smoothed log-probability of `part` for each intent."""
        counts = np.zeros(len(self._columns))
        counts[list(self._counts[part])] = list(self._counts[part].values())
        return np.log((counts + _SMOOTHING) / self._denominators)
