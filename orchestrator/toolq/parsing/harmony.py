"""gpt-oss's messages, whose header says whether the body is reasoning, a call or prose."""

import re

from toolq.parsing import problems
from toolq.parsing.blocks import BlockReader
from toolq.parsing.cursor import Tokens
from toolq.parsing.schemas import tool_name

HEADER_STARTS = ("<|start|>", "<|channel|>", "to=functions.")
_HEADER_TAGS = Tokens(["<|start|>", "<|channel|>", "<|constrain|>"])
_HEADER_WORDS = re.compile(r"[\w.:/= -]*")
_RECIPIENT = re.compile(r"\bto=([\w.:/-]{1,128})")
_MESSAGE = Tokens(["<|message|>"])
_MESSAGE_ENDS = Tokens(["<|end|>", "<|start|>", "<|return|>", "<|channel|>"])


async def read_message(reader: BlockReader) -> None:
    cursor, transcript = reader.cursor, reader.transcript
    start = cursor.offset
    while await cursor.take(_HEADER_TAGS) or await cursor.run(_HEADER_WORDS):
        pass
    header = cursor.since(start)
    recipient = _RECIPIENT.search(header)
    name = tool_name(recipient[1], reader.schemas) if recipient else ""
    has_body = bool(await cursor.take(_MESSAGE)) or await cursor.peek() == "{"

    # A server that strips special tokens leaves no way to tell a call from reasoning.
    is_stripped = "<|" not in header
    transcript.in_doubt |= is_stripped and has_body and transcript.mid_sentence
    if is_stripped and not has_body:
        transcript.say(header)
    elif header.startswith(("<|start|>functions.", "<|start|>user")):
        # The model is making up the other side of the conversation.
        transcript.in_doubt = True
        await cursor.until(_MESSAGE_ENDS)
    elif name and name != "assistant":
        if has_body:
            await reader.read_after_name(name, start)
        else:
            transcript.add(await reader.broken(name, problems.CUT_OFF), tagged=True)
    elif "analysis" in header:
        transcript.reasoning_is_marked = True
        await cursor.until(_MESSAGE_ENDS)
