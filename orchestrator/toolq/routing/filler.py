"""The English and Chinese words that every rule knows.

A word is filler only if no request changes its meaning without it. That leaves out "from", "by",
"me", "给" (who pays whom), "了" (already done) and a lone "下" ("下周一" is not "周一").
"""

from toolq.routing.phrases import Phrases


def _phrases(listed: str) -> Phrases:
    return Phrases(listed.replace("\n", "|").split("|"))


ANYWHERE = _phrases("""
    , | . | ! | ; | : | ' | " | # | ~ | 。 | 、 | 「 | 」 | 《 | 》
    please | pls | kindly | thanks | thank you | hi | hello | hey | ok | okay | just
    the | a | an | my | 's | to | for | of | in | on | at
    i want | i need | i would like | i'd like | help me | for me | go ahead and
    请 | 请你 | 请您 | 麻烦 | 麻烦你 | 麻烦您 | 谢谢 | 你好 | 您好 | 好的 | 帮我 | 帮忙 | 替我
    我要 | 我想 | 我想要 | 我需要 | 我的 | 的 | 把 | 在 | 一下 | 吧 | 啊 | 呀
""")

# A request may be put as a question, but only after one of these.
POLITE_REQUESTS = _phrases("""
    can you | could you | would you | will you | can i get | could i get | can i have
    能帮我 | 你能帮我 | 可以帮我 | 你可以帮我 | 能不能帮我 | 可不可以帮我 | 能否帮我
""")
QUESTION_MARKS = _phrases("? | 吗 | 好吗")

# These ask about a thing without asking for it, which comes to the same only for a read.
ENQUIRIES = _phrases("""
    what | whats | how | where | when | is | are | will | be | going to be | it | like | about
    check | show | show me | tell me | give me | get | get me | find | find out | look up | see
    know | do you know | let me know | i wonder | current | currently | now | right now
    查 | 查下 | 查询 | 查看 | 查一查 | 看 | 看下 | 看一看 | 问 | 问下 | 知道 | 你知道 | 告诉我
    给我 | 是 | 什么 | 什么样 | 怎么样 | 怎样 | 咋样 | 如何 | 多少 | 好不好 | 情况 | 会 | 现在 | 呢
""")

IN_ANSWERS = _phrases("""
    it is | it's | its | that is | that's | make it | yes | oh | um
    是 | 就 | 嗯 | 哦
""")

NEGATIONS = _phrases("""
    no | not | never | 't | dont | cannot | without | except
    不 | 别 | 没 | 勿 | 甭 | 无需 | 除了 | 算了
""")
