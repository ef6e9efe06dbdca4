"""Writes calls in every syntax, as each model's template does."""

import json

SCHEMAS = {
    "refund": {
        "type": "object",
        "properties": {
            "order": {"type": "string"},
            "amount": {"type": "number"},
            "notify": {"type": "boolean"},
            "items": {"type": "array"},
        },
        "required": ["order"],
    },
    "note": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    "ping": {"type": "object", "properties": {}},
}


def dump(value):
    return json.dumps(value, ensure_ascii=False)


def call_object(name, arguments, key="arguments"):
    return {"name": name, key: arguments}


def objects(calls):
    return [call_object(*call) for call in calls]


def each(write, joiner="", before="", after=""):
    return lambda calls: before + joiner.join(write(*call) for call in calls) + after


def elements(template, arguments):
    return "".join(
        template.format(
            key=key,
            value=value if isinstance(value, str) else dump(value),
            string=dump(isinstance(value, str)),
        )
        for key, value in arguments.items()
    )


def gemma(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(item, quote)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(gemma(item, quote) for item in value) + "]"
    return quote + value + quote if isinstance(value, str) else dump(value)


def python(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def hermes(name, arguments):
    return f"<tool_call>\n{dump(call_object(name, arguments))}\n</tool_call>"


def qwen(name, arguments):
    body = elements("<parameter={key}>\n{value}\n</parameter>\n", arguments)
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def glm(newline):
    pair = f"<arg_key>{{key}}</arg_key>{newline}<arg_value>{{value}}</arg_value>{newline}"
    return each(lambda n, a: f"<tool_call>{n}{newline}{elements(pair, a)}</tool_call>", newline)


def invoke(name, arguments):
    body = elements('<parameter name="{key}">{value}</parameter>\n', arguments)
    return f'<invoke name="{name}">\n{body}</invoke>\n'


def dsml(name, arguments):
    parameter = '<｜DSML｜parameter name="{key}" string="{string}">{value}</｜DSML｜parameter>\n'
    return f'<｜DSML｜invoke name="{name}">\n{elements(parameter, arguments)}</｜DSML｜invoke>\n'


def deepseek(body):
    return each(
        lambda n, a: f"<｜tool▁call▁begin｜>{body.format(n, dump(a))}<｜tool▁call▁end｜>",
        before="<｜tool▁calls▁begin｜>",
        after="<｜tool▁calls▁end｜>",
    )


def named(template, joiner="", before="", after=""):
    return each(lambda n, a: template.format(n, dump(a)), joiner, before, after)


WRITERS = {
    "hermes": each(hermes, "\n"),
    "hermes_ascii": each(lambda n, a: f"<tool_call>{json.dumps(call_object(n, a))}</tool_call>"),
    "hermes_repr": each(lambda n, a: f"<tool_call>{call_object(n, a)!r}</tool_call>"),
    "hermes_double_encoded": each(lambda n, a: hermes(n, dump(a))),
    "qwen3_xml": each(qwen, "\n"),
    "glm45": glm("\n"),
    "glm47": glm(""),
    "glm4": named("{}\n{}", "\n"),
    "llama_json": each(lambda n, a: dump(call_object(n, a, "parameters")), "; ", "<|python_tag|>"),
    "llama_function_tag": named("<function={}>{}</function>"),
    "pythonic": each(python, ", ", "[", "]"),
    "pythonic_bare": each(python, "\n"),
    "llama4": each(python, ", ", "<|python_start|>[", "]<|python_end|>"),
    "lfm2": each(python, ", ", "<|tool_call_start|>[", "]<|tool_call_end|>"),
    "gemma3": each(lambda n, a: f"print({python(n, a)})", "\n", "```tool_code\n", "\n```"),
    "mistral_old": lambda calls: f"[TOOL_CALLS] {dump(objects(calls))}",
    "mistral": named("[TOOL_CALLS]{}[ARGS]{}"),
    "deepseek_v3": deepseek("function<｜tool▁sep｜>{}\n```json\n{}\n```"),
    "deepseek_v31": deepseek("{}<｜tool▁sep｜>{}"),
    "deepseek_dsml": each(dsml, "", "<｜DSML｜function_calls>\n", "</｜DSML｜function_calls>"),
    "deepseek_dsml_json": named(
        '<｜DSML｜invoke name="{}">\n{}\n</｜DSML｜invoke>',
        before="<｜DSML｜tool_calls>",
        after="</｜DSML｜tool_calls>",
    ),
    "kimi_k2": named(
        "<|tool_call_begin|>functions.{}:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
        before="<|tool_calls_section_begin|>",
        after="<|tool_calls_section_end|>",
    ),
    "harmony": named(
        "<|channel|>commentary to=functions.{} <|constrain|>json<|message|>{}<|call|>",
        "<|start|>assistant",
    ),
    "harmony_recipient_first": named(
        " to=functions.{}<|channel|>commentary json<|message|>{}<|call|>", "<|start|>assistant"
    ),
    "gemma4": each(lambda n, a: "<|tool_call>call:" + n + gemma(a, '<|"|>') + "<tool_call|>"),
    "functiongemma": each(
        lambda n, a: f"<start_function_call>call:{n}{gemma(a, '<escape>')}<end_function_call>"
    ),
    "invoke_xml": each(invoke, "", "<minimax:tool_call>\n", "</minimax:tool_call>"),
    "granite_20b": each(lambda n, a: f"<function_call> {dump(call_object(n, a))}", " "),
    "granite": lambda calls: f"<|tool_call|>{dump(objects(calls))}",
    "phi4": lambda calls: f"functools{dump(objects(calls))}",
    "json_array": lambda calls: dump(objects(calls)),
    "json_objects": each(lambda n, a: dump({"arguments": a, "name": n}), ", "),
    "json_tool_calls": lambda calls: dump({"tool_calls": objects(calls)}),
    "json_fenced": lambda calls: f"```json\n{json.dumps(objects(calls), indent=2)}\n```",
    "react": named("Action: {}\nAction Input: {}", "\n"),
}
UNESCAPED = {
    "qwen3_xml",
    "glm45",
    "glm47",
    "deepseek_dsml",
    "invoke_xml",
    "gemma4",
    "functiongemma",
}
"""The syntaxes with no escapes, which cannot carry every string or key."""
