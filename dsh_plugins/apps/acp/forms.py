"""The model's questions as a form, for an editor that can show one."""

from collections.abc import Sequence

from dsh_hookspecs import Json
from dsh_hookspecs.questions import Question, UserAnswer


def form_of(questions: Sequence[Question]) -> Json:
    """Make a form with a field for each question's options, and one for the user's words."""
    fields: Json = {}
    for number, question in enumerate(questions, 1):
        title = ": ".join(filter(None, (question.header, question.question)))
        if question.options:
            fields[f"choice{number}"] = {"title": title, **_choice(question)}
            title = "Or in your own words"
        fields[f"words{number}"] = {"title": title, "type": "string"}
    schema = {"type": "object", "properties": fields}
    return {"mode": "form", "message": "The agent asks:", "requestedSchema": schema}


def _choice(question: Question) -> Json:
    options = [
        {"const": option.label, "title": ": ".join(filter(None, option))}
        for option in question.options
    ]
    if question.multi_select:
        return {"type": "array", "items": {"anyOf": options}}
    return {"type": "string", "oneOf": options}


def answers_in(response: object, questions: Sequence[Question]) -> list[UserAnswer]:
    """Read the editor's response. There are no answers if the user declined or left it empty."""
    match response:
        case {"action": "accept", "content": dict(content)}:
            answers = []
        case _:
            return []
    for number, question in enumerate(questions, 1):
        choice = content.get(f"choice{number}")
        picked = choice if isinstance(choice, list) else [choice]
        labels = tuple(option.label for option in question.options if option.label in picked)
        words = str(content.get(f"words{number}") or "")
        answers.append(UserAnswer(question.id, labels, words))
    return answers if any(answer.selected or answer.custom for answer in answers) else []
