"""The tokens of every model family. To teach toolq a new one, add its entry here.

A tagged call is an opener, then either JSON call objects, a list of Python-style calls, or a name
and its arguments. The readers work from the union of these entries, so a reply needs no hint and
may mix the families' habits, as fine-tuned models do.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from toolq.parsing.cursor import Tokens


@dataclass(frozen=True, slots=True)
class ParameterTags:
    """How an XML-like syntax writes an argument: opens, key, ends_key, opens_value, ..., closes."""

    opens: str
    closes: str
    ends_key: str = ">"
    opens_value: str = ""
    padded: bool = False
    """A newline on each side of the value is layout."""


@dataclass(frozen=True, slots=True)
class Syntax:
    opens: tuple[str, ...]
    """What starts a call, or a section of calls."""
    closes: tuple[str, ...] = ()
    before_name: tuple[str, ...] = ()
    after_name: tuple[str, ...] = ()
    parameters: ParameterTags | None = None
    quote: str = ""
    """A token on both sides of a string that has no escapes."""


SYNTAXES = {
    "hermes": Syntax(
        opens=("<tool_call>", "<tool_calls>"), closes=("</tool_call>", "</tool_calls>")
    ),
    "qwen3_xml, llama_function_tag": Syntax(
        opens=("<function=",),
        after_name=(">",),
        parameters=ParameterTags("<parameter=", "</parameter>", padded=True),
        closes=("</function>",),
    ),
    "glm": Syntax(
        opens=("<tool_call>",),
        parameters=ParameterTags("<arg_key>", "</arg_value>", "</arg_key>", "<arg_value>"),
    ),
    "llama": Syntax(opens=("<|python_tag|>", "<|python_start|>"), closes=("<|python_end|>",)),
    "lfm2": Syntax(opens=("<|tool_call_start|>",), closes=("<|tool_call_end|>",)),
    "mistral": Syntax(opens=("[TOOL_CALLS]",), after_name=("[ARGS]",)),
    "deepseek": Syntax(
        opens=("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>"),
        before_name=("function<｜tool▁sep｜>",),
        after_name=("<｜tool▁sep｜>",),
        closes=("<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"),
    ),
    "deepseek_dsml": Syntax(
        opens=("<｜DSML｜function_calls>", "<｜DSML｜tool_calls>", "<｜DSML｜invoke name="),
        parameters=ParameterTags("<｜DSML｜parameter name=", "</｜DSML｜parameter>"),
        closes=("</｜DSML｜invoke>", "</｜DSML｜function_calls>", "</｜DSML｜tool_calls>"),
    ),
    "kimi_k2": Syntax(
        opens=("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),
        after_name=("<|tool_call_argument_begin|>",),
        closes=("<|tool_call_end|>", "<|tool_calls_section_end|>"),
    ),
    "harmony": Syntax(opens=(), closes=("<|call|>",)),  # Its headers are read in harmony.py.
    "gemma4": Syntax(opens=("<|tool_call>",), quote='<|"|>', closes=("<tool_call|>",)),
    "functiongemma": Syntax(
        opens=("<start_function_call>",), quote="<escape>", closes=("<end_function_call>",)
    ),
    "gemma3": Syntax(opens=("```tool_code", "```tool_call"), before_name=("print(",)),
    "invoke_xml": Syntax(
        opens=("<minimax:tool_call>", "<function_calls>", "<invoke name=", "<function name="),
        parameters=ParameterTags("<parameter name=", "</parameter>"),
        closes=("</invoke>", "/>", "</minimax:tool_call>", "</function_calls>"),
    ),
    "named_elements": Syntax(
        opens=("<tool_call name=",),
        before_name=("<name>",),
        after_name=("</name>", "<arguments>"),
        closes=("</arguments>",),
    ),
    "granite": Syntax(opens=("<function_call>", "<|tool_call|>"), closes=("</function_call>",)),
    "phi4": Syntax(opens=("functools[", "functools ["), closes=("<|/tool_call|>",)),
    "seed": Syntax(opens=("<seed:tool_call>",), closes=("</seed:tool_call>",)),
    "nemotron": Syntax(opens=("<TOOLCALL>",), closes=("</TOOLCALL>",)),
    "longcat": Syntax(
        opens=("<longcat_tool_call>",),
        parameters=ParameterTags(
            "<longcat_arg_key>", "</longcat_arg_value>", "</longcat_arg_key>", "<longcat_arg_value>"
        ),
        closes=("</longcat_tool_call>",),
    ),
    "command": Syntax(opens=("<|START_ACTION|>",), closes=("<|END_ACTION|>",)),
    "internlm": Syntax(opens=("<|action_start|>", "<|plugin|>"), closes=("<|action_end|>",)),
    "apertus": Syntax(opens=("<|tools_prefix|>",), closes=("<|tools_suffix|>",)),
}

REASONING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<scratchpad>": "</scratchpad>",
    "<scratch_pad>": "</scratch_pad>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "<longcat_think>": "</longcat_think>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}

CALLS_FROM_REASONING = {"<|inner_prefix|>": ("<|tools_prefix|>",)}
"""Apertus makes its real calls without closing its reasoning."""

RESULTS = {
    "<tool_response>": "</tool_response>",
    "<tool_response ": "</tool_response>",
    "<tool_result>": "</tool_result>",
    "<function_results>": "</function_results>",
    "[TOOL_RESULTS]": "[/TOOL_RESULTS]",
    "<|tool_response>": "<tool_response|>",
    "<start_function_response>": "<end_function_response>",
    "<｜tool▁outputs▁begin｜>": "<｜tool▁outputs▁end｜>",
}
"""Blocks that only we write. In a reply they are echoed or made up."""

NOISE = (
    *("<|im_start|>", "<|im_start|>assistant", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>"),
    *("<|eom_id|>", "<|eot_id|>", "<|eom|>", "<|eot|>", "<|end|>", "<|return|>", "</s>"),
    *("<|assistant|>", "<|observation|>", "<end_of_turn>", "<turn|>", "<eos>"),
    *("<｜end▁of▁sentence｜>", "<|START_RESPONSE|>", "<|END_RESPONSE|>", "<tools>", "</tools>"),
    *("<|assistant_end|>", "<|begin_of_solution|>", "<|end_of_solution|>"),
)
"""Template tokens that servers leak. They are neither prose nor calls."""

OTHER_TURNS = (
    *("<|im_start|>user", "<|im_start|>tool", "<|start_header_id|>user", "<start_of_turn>user"),
    *("<|start_header_id|>ipython", "<|turn>user", "<|user|>", "<｜User｜>"),
)
"""The model has run past its own turn, and is making up the other side of the conversation."""

NAME_PREFIXES = ("call:", "functions.", "default_api.", "default_api:")
FENCE = "```"


def _spellings(groups: Iterable[Iterable[str]]) -> Tokens:
    """DeepSeek's wide bar and low block often come back as their ASCII look-alikes."""
    return Tokens(
        token.replace("｜", bar).replace("▁", block)
        for group in groups
        for token in group
        for bar in "｜|"
        for block in "▁_"
    )


_FENCES = (FENCE, "```json", "```JSON", "```python", "```xml")
OPENERS = _spellings(syntax.opens for syntax in SYNTAXES.values())
CLOSERS = _spellings(syntax.closes for syntax in SYNTAXES.values())
BEFORE_NAME = _spellings([_FENCES, *(syntax.before_name for syntax in SYNTAXES.values())])
AFTER_NAME = _spellings([_FENCES, *(syntax.after_name for syntax in SYNTAXES.values())])
REASONING_ENDS = Tokens(REASONING.values())
VERBATIM_QUOTES = tuple(syntax.quote for syntax in SYNTAXES.values() if syntax.quote)
PARAMETER_TAGS = {
    tags.opens.replace("｜", bar): replace(
        tags, opens=tags.opens.replace("｜", bar), closes=tags.closes.replace("｜", bar)
    )
    for syntax in SYNTAXES.values()
    if (tags := syntax.parameters)
    for bar in "｜|"
}
