"""Tool calling in plain text, for a model or a server with none of its own."""

import json
import re
from collections.abc import Sequence

from toolq.contract.replies import Message, ParsedCall
from toolq.providers.interface import Tool, Writer
from toolq.providers.prompts import system_prompt
from toolq.providers.results import Answer

# What tags and chat-template tokens begin with: <tool_call>, <|im_end|>, [INST], [|user|].
# In JSON these occur only within strings, where an escape means the same.
_MARKUP = re.compile(r"[<＜◁]|\[(?=[/|A-Z]|[gs]MASK|e~\[)|\](?=~!?b[\[\]])|[\x85\u2028\u2029]")


class Text(Writer):
    format = "text"

    def definitions(self, tools: Sequence[Tool], *, strict: bool) -> str:
        return system_prompt([_inert(_json(tool._asdict())) for tool in tools])

    def turn(self, text: str, steps: Sequence[ParsedCall]) -> list[Message]:
        calls = [
            _tagged("tool_call", _json({"name": step.name, "arguments": step.arguments}))
            for step in steps
        ]
        return [{"role": "assistant", "content": "\n".join([text, *calls] if text else calls)}]

    def results(self, answers: Sequence[Answer]) -> list[Message]:
        return [self.user_message("\n".join(map(tool_response, answers)), ())]


def tool_response(answer: Answer, **about: object) -> str:
    """One line of JSON between tags, holding nothing that could pass for a tag or a token."""
    fields = {"name": answer.name, **about}
    if answer.notes:
        fields["note"] = " ".join(answer.notes)
    key = "error" if answer.failed else "result"
    body = answer.body if answer.is_json else _json(answer.body)
    return _tagged("tool_response", f'{_json(fields)[:-1]}, "{key}": {body}}}')


def _tagged(tag: str, json_text: str) -> str:
    return f"<{tag}>\n{_inert(json_text)}\n</{tag}>"


def _inert(json_text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
