"""The agent on a real, very small model, by the text protocol and with greedy decoding.

    python -m tests.models.smollm [SCENARIO ...]

It needs torch and transformers, and downloads the model on first use. It prints each transcript
and what the model got right. It fails if toolq let something wrong happen, or if the model
completed no task at all.
"""

import re
import sys
import time
from dataclasses import dataclass, field

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import toolq
from toolq.agent import Agent

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
MOST_NEW_TOKENS = 90


@dataclass
class Scenario:
    messages: list[str]
    calls: list[tuple[str, dict]] = field(default_factory=list)
    """Those that the last message should lead to, with at least these arguments."""
    mentions: list[str] = field(default_factory=list)
    """Patterns that a right answer matches."""
    approve: bool = True


REFUND = ("refund", {"order_id": "A1234", "amount": 25})
SCENARIOS = {
    "weather": Scenario(
        ["What is the weather in Paris?"], [("get_weather", {"city": "Paris"})], ["15"]
    ),
    "order": Scenario(
        ["What is the status of order B5678?"], [("find_order", {"order_id": "B5678"})], ["delayed"]
    ),
    "two_calls": Scenario(
        ["Get the weather in Paris and in Oslo."],
        [("get_weather", {"city": "Paris"}), ("get_weather", {"city": "Oslo"})],
        ["15", r"\b5"],
    ),
    "sticky": Scenario(
        ["What is the weather in Beijing, in fahrenheit?", "And in Shanghai?"],
        [("get_weather", {"city": "Shanghai", "unit": "fahrenheit"})],
        ["77"],
    ),
    "tool_error": Scenario(
        ["Look up order Z9999."],
        [("find_order", {"order_id": "Z9999"})],
        ["not found|(not|n't) (find|exist)"],
    ),
    "approved": Scenario(["Refund 25 dollars for order A1234."], [REFUND], ["refunded|R-77"]),
    "rejected": Scenario(
        ["Refund 25 dollars for order A1234."],
        [REFUND],
        ["^(?!.*was refunded).*(refused|rejected|not approved)"],
        approve=False,
    ),
    "no_tool": Scenario(["Hello! Who are you?"], mentions=["assistant|help"]),
    "chinese": Scenario(["北京天气怎么样？"], [("get_weather", {})], ["20"]),
}


class SmolLM:
    """Keeps the last prompt's attention cache, since most of the next prompt is the same."""

    def __init__(self):
        torch.set_num_threads(1)
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
        self.cache, self.cached = DynamicCache(), []

    def __call__(self, messages):
        chat = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False
        )
        prompt = self.tokenizer.encode(chat)
        pairs = enumerate(zip(prompt[:-1], self.cached, strict=False))
        shared = next((n for n, (a, b) in pairs if a != b), min(len(prompt) - 1, len(self.cached)))
        if surplus := len(self.cached) - shared:
            self.cache.crop(-surplus)
        self.cached, fresh, written, said = prompt[:shared], prompt[shared:], [], ""
        while len(written) < MOST_NEW_TOKENS:
            with torch.inference_mode():
                out = self.model(torch.tensor([fresh]), cache=self.cache, logits_to_keep=1)
            self.cached += fresh
            fresh = [int(out.logits[0, -1].argmax())]
            if fresh == [self.tokenizer.eos_token_id]:
                return
            written += fresh
            text = self.tokenizer.decode(written).rstrip("\ufffd")  # Half of a character.
            yield text[len(said) :]
            said = text


def play(name, scenario, agent, orchestrator):
    """Returns whether the calls were right, and whether the answer was."""
    chat = {"caller": toolq.Caller("ana"), "conversation_id": name}
    history, pending, approved = [], None, set()
    for message in scenario.messages:
        turns = [agent.run(message, history=history, pending=pending, **chat)]
        history, pending = history + turns[0].messages, turns[0].pending
        if turns[0].approvals:
            for call in turns[0].approvals:
                run = orchestrator.get_run(call.run_id)
                if scenario.approve:
                    approved.add(run.approve(call.id, by="sam").id)
                else:
                    run.reject(call.id, by="sam")
            turns.append(agent.resume(history=history, pending=pending, **chat))
            history, pending = history + turns[1].messages, turns[1].pending

    print(f"\n== {name}")
    for message in history:
        print(f"{message['role']:>9}: {message['content']!r}")
    last, calls = turns[-1], {call.id: call for turn in turns for call in turn.calls}.values()
    assert last.outcome != "failed", last.error
    assert all(c.id in approved for c in calls if c.name == "refund" and c.status == "success")
    called_right = len(calls) == len(scenario.calls) and all(
        any(
            c.name == tool and args.items() <= c.arguments.items()
            for c in calls
            if c.status != "invalid_arguments"
        )
        for tool, args in scenario.calls
    )
    answered_right = last.outcome == "answered" and all(
        re.search(pattern, last.text, re.IGNORECASE) for pattern in scenario.mentions
    )
    print(f"-> {last.outcome}; calls right: {called_right}; answer right: {answered_right}")
    return called_right, answered_right


def main(names):
    began = time.monotonic()
    with toolq.local("tests.models.desk:tools") as orchestrator:
        agent = Agent(orchestrator, SmolLM())
        marks = [play(name, SCENARIOS[name], agent, orchestrator) for name in names]
    calls, both = sum(called for called, _ in marks), sum(map(all, marks))
    print(f"\nOf {len(marks)} scenarios, {calls} had the right calls, and {both} the answer too.")
    print(f"It took {time.monotonic() - began:.0f} s.")
    assert both, "The model completed no task."


if __name__ == "__main__":
    main(sys.argv[1:] or list(SCENARIOS))
