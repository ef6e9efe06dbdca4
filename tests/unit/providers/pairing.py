"""The rules by which each provider refuses a history, after its documentation and SDK types."""

import json
import re
from base64 import urlsafe_b64decode

from tests.unit.providers.wire import SIGNATURE, SIGNATURE_BYTES


class Refused(AssertionError):
    pass


def check_history(format, messages):
    """Raise `Refused` unless the provider would take these messages."""
    _CHECKS[format](messages)


def _require(condition, rule):
    if not condition:
        raise Refused(rule)


def _check_call(name, arguments):
    _require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"bad tool name {name!r}")
    _require(isinstance(arguments, dict), "arguments must be an object")


def _check_id(call_id, seen):
    _require(re.fullmatch(r"[\w-]{1,40}", call_id or "", re.ASCII), f"bad id {call_id!r}")
    _require(call_id not in seen, f"repeated id {call_id!r}")
    seen.add(call_id)
    return call_id


def _decoded(arguments):
    try:
        return json.loads(arguments, parse_constant=lambda name: _require(False, name))
    except (TypeError, ValueError):
        raise Refused("arguments must be JSON text") from None


def _check_tool_messages(messages, call_key, result_key):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            _require(waiting and message.get(result_key) == waiting.pop(0), "result without a call")
            _require(isinstance(message.get("content"), str), "a result must be text")
            _require(message["content"].strip(), "empty result")
        else:
            _require(not waiting, f"calls without results: {waiting}")
            _require(message.get("tool_calls") != [], "empty tool_calls")
            _require(message.get("content") or message.get("tool_calls"), "empty message")
            waiting = [call_key(call) for call in message.get("tool_calls") or ()]
    _require(not waiting, f"calls without results: {waiting}")


def _openai(messages):
    seen = set()

    def key(call):
        _require(call.get("type") == "function", "a call needs its type")
        _require(call["function"].keys() == {"name", "arguments"}, "unknown field in a call")
        _check_call(call["function"]["name"], _decoded(call["function"]["arguments"]))
        return _check_id(call.get("id"), seen)

    _check_tool_messages(messages, key, "tool_call_id")


def _ollama(messages):
    def key(call):
        _check_call(call["function"]["name"], call["function"]["arguments"])
        return call["function"]["name"]

    _check_tool_messages(messages, key, "tool_name")


def _responses(items):
    seen, waiting = set(), []
    for item, following in zip(items, [*items[1:], {}], strict=True):
        _require(not item.keys() & {"async_", "parsed_arguments"}, "unknown parameter")
        _require(None not in item.values(), "null parameter")
        kind = item.get("type", "message")
        if kind == "reasoning":
            _require(item.get("encrypted_content") == SIGNATURE, "reasoning was altered")
            _require("id" in following, "reasoning without the item that followed it")
        elif kind == "function_call":
            _check_call(item["name"], _decoded(item["arguments"]))
            waiting.append(_check_id(item.get("call_id"), seen))
        elif kind == "function_call_output":
            _require(waiting and item["call_id"] == waiting.pop(0), "result without a call")
            _require(item["output"], "empty result")
        elif item.get("role") == "user":
            _require(not waiting, f"calls without results: {waiting}")
    _require(not waiting, f"calls without results: {waiting}")


def _anthropic(messages):
    seen, waiting = set(), []
    for message in messages:
        _require(message.keys() == {"role", "content"}, "a message has a role and content")
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        _require(blocks, "empty message")
        answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        _require(answered == waiting, "all results must come first in the very next message")
        _require(not waiting or message["role"] == "user", "results are the user's")
        _require(all(block["content"] for block in blocks[: len(waiting)]), "empty result")
        blocks, waiting = blocks[len(waiting) :], []
        for block in blocks:
            _require(block["type"] != "tool_result", "result without a call")
            _require("parsed_output" not in block and None not in block.values(), "extra input")
            if block["type"] == "text":
                _require(block["text"].strip(), "blank text")
            elif block["type"] == "thinking":
                _require(block["signature"] == SIGNATURE, "invalid signature")
            elif block["type"] == "tool_use":
                _require(block.keys() == {"type", "id", "name", "input"}, "extra input")
                _check_call(block["name"], block["input"])
                waiting.append(_check_id(block["id"], seen))
    _require(not waiting, f"calls without results: {waiting}")


def _gemini(contents):
    waiting = []
    for content in contents:
        parts = content["parts"]
        _require(parts and all(parts), "empty content")
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        answered = [(response.get("id"), response["name"]) for response in responses]
        _require(answered == waiting, "as many responses as calls, in one content")
        for response in responses:
            _require(response["response"].keys() in ({"output"}, {"error"}), "bad response")
        calls = [part for part in parts if "functionCall" in part]
        if calls and calls[0].get("thoughtSignature") != "skip_thought_signature_validator":
            signature = urlsafe_b64decode(calls[0].get("thoughtSignature", ""))
            _require(signature == SIGNATURE_BYTES, "missing or corrupt thought signature")
        waiting = []
        for call in (part["functionCall"] for part in calls):
            _check_call(call["name"], call.get("args", {}))
            waiting.append((call.get("id"), call["name"]))
    _require(not waiting, f"calls without results: {waiting}")


def _bedrock(messages):
    seen, waiting = set(), []
    for message in messages:
        blocks = message["content"]
        _require(blocks and all(len(block) == 1 for block in blocks), "a block has one member")
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        _require([result["toolUseId"] for result in results] == waiting, "unpaired results")
        _require(all(result["content"] for result in results), "empty result")
        waiting = []
        for block in blocks + [block for result in results for block in result["content"]]:
            _require(block.get("text", "absent").strip(), "blank text")
            _require(isinstance(block.get("json", {}), dict), "json must be an object")
            if reasoning := block.get("reasoningContent"):
                proof = reasoning.get("redactedContent") or reasoning["reasoningText"]["signature"]
                _require(proof in (SIGNATURE, SIGNATURE_BYTES), "reasoning was altered")
            if use := block.get("toolUse"):
                _check_call(use["name"], use["input"])
                waiting.append(_check_id(use["toolUseId"], seen))
    _require(not waiting, f"calls without results: {waiting}")


_CHECKS = {
    "openai": _openai,
    "openai_responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
    "bedrock": _bedrock,
}
