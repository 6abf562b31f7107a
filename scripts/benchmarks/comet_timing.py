"""Run by builtin.py in COMET's own environment: prints the seconds that it takes for the rows on standard input.

The model has CometKiwi's architecture on XLM-R large's weights. Its head is untrained, which costs the same.
"""

import json
import sys
import time

from comet.models import UnifiedMetric

if __name__ == "__main__":
    rows = json.load(sys.stdin)
    model = UnifiedMetric(
        pretrained_model="FacebookAI/xlm-roberta-large", input_segments=["mt", "src"], hidden_sizes=[3072, 1024]
    )
    options = {"batch_size": 16, "gpus": 0, "progress_bar": False, "num_workers": 0}
    model.predict(rows[:4], **options)
    started = time.perf_counter()
    assert len(model.predict(rows, **options).scores) == len(rows)
    print(time.perf_counter() - started)
