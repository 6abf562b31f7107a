"""WMT26's model card: a list of questions and answers."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from qe_ray.errors import InputError
from qe_ray.formats.lines import read_lines
from qe_ray.formats.submissions.common import Entrant
from qe_ray.storage import Location

CARD_FILE = "model_card.json"
log = logging.getLogger(__name__)


def _known_answers(entrant: Entrant, about: Mapping[str, Any]) -> dict[str, str]:
    """By the form's own names for its fields. Consent and permissions are the user's alone to give."""
    team, description = entrant.metadata()
    answers = {
        "Participant name": team,
        "Submission name": entrant.method,
        "Submission description (a short paragraph)": description,
        "Does your system use the provided reference translations in any form? (true|false)": "false",
        "Is supervised (did you fine-tune your model?) (true|false)": "true",
    }
    if "members" in about:
        answers["Is an ensemble (true|false)"] = json.dumps(about["members"] > 1)
    if "parameters" in about:
        answers["Model size"] = f"{about['parameters']:,} parameters"
    return answers


def _read_form(file: Location) -> list[dict[str, Any]]:
    if not file.is_file():
        raise InputError(f"--model-card {file}: no such file")
    try:
        form = json.loads("\n".join(read_lines(file)))
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: not valid JSON ({error.msg})") from error
    if not isinstance(form, list) or not all(isinstance(f, dict) and isinstance(f.get("question"), str) for f in form):
        raise InputError(f"{file}: must be WMT26's form, a list of {{question, required, answer}}")
    return form


def model_card(entrant: Entrant, about: Mapping[str, Any]) -> list[str]:
    """The lines of the user's form, with the blanks filled in that we know the answer to."""
    known = _known_answers(entrant, about)
    form: list[dict[str, Any]]
    if entrant.model_card is None:
        log.warning(
            f"{CARD_FILE} has only what qe-ray knows. The organisers also ask for your address and your consent: "
            "fill those in on their form, and pass it as --model-card"
        )
        form = [{"question": question, "required": question != "Model size"} for question in known]
    else:
        form = _read_form(entrant.model_card)
    for entry in form:
        if entry.get("answer") in (None, ""):
            entry["answer"] = known.get(entry["question"], "")
    if blank := [entry["question"] for entry in form if entry.get("required") and entry["answer"] == ""]:
        log.warning(f"{entrant.model_card}: these required questions have no answer: {'; '.join(blank)}")
    return json.dumps(form, ensure_ascii=False, indent=4).split("\n")
