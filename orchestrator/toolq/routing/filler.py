"""The English and Chinese words that every rule knows.

A word is filler only if no request changes its meaning without it. That leaves out "from", "by",
"me", "给" (who pays whom), "了" (already done) and a lone "下" ("下周一" is not "周一").
"""

from toolq.routing.phrases import Phrases


def _phrases(listed: str) -> Phrases:
    return Phrases(listed.replace("\n", "|").split("|"))


CLAUSE_ENDS = _phrases(", | . | ! | ; | ~ | 。 | … | 🙏 | 😊 | 🙂")

ANYWHERE = _phrases("""
    , | . | ! | ; | : | ' | " | # | ~ | ( | ) | 。 | 、 | … | 「 | 」 | 《 | 》 | 🙏 | 😊 | 🙂
    hi | hello | hey | hi there | hello there | hey there | ok | okay | yes | sorry | excuse me
    good morning | good afternoon | good evening
    just | now | right now | right away | asap | immediately | for me
    the | a | an | my | this | 's | to | for | of | in | on | at
    你好 | 您好 | 嗨 | 哈喽 | 早上好 | 好的 | 不好意思 | 现在 | 马上 | 立即 | 尽快
    我的 | 的 | 这个 | 把 | 申请 | 一下 | 掉 | 吧 | 啊 | 呀 | 哦
""")

REQUESTS = _phrases("""
    please | pls | plz | kindly | help me | go ahead and
    i want | i wanna | i need | i would like | i'd like | id like
    i want to get | i need to get | i would like to get | i'd like to get
    请 | 请你 | 请您 | 麻烦 | 麻烦你 | 麻烦您 | 帮我 | 帮忙 | 替我 | 我要 | 我想 | 我想要 | 我需要
""")

# A request may be put as a question, but only after one of these.
POLITE_REQUESTS = _phrases("""
    can you | could you | would you | will you | can i get | could i get | can i have
    能帮我 | 你能帮我 | 可以帮我 | 你可以帮我 | 能不能帮我 | 可不可以帮我 | 能否帮我
""")
QUESTION_MARKS = _phrases("? | 吗 | 好吗")

# Only where a clause ends: "thanks for the refund" asks for nothing.
THANKS = _phrases("""
    thanks | thx | cheers | many thanks | thanks a lot | thanks so much | thanks in advance
    thank you | thank you very much | thank you so much
    谢谢 | 谢谢你 | 谢谢您 | 谢谢啦 | 谢了 | 多谢 | 感谢 | 非常感谢 | 麻烦了
""")
# Only before a value: "在退款" says that it is under way.
BEFORE_VALUES = _phrases("在")
# Only after a word of the rule: "订单号" is a label, but "5号" is a date.
AFTER_OWN_WORDS = _phrases("number | id | 号 | 号码 | 编号")
# After one of these a keyword names something that exists: "my refund".
DETERMINERS = _phrases("the | my | this | 's | 的 | 这个")

# These ask about a thing without asking for it, which comes to the same only for a read.
ENQUIRIES = _phrases("""
    what | whats | how | hows | where | wheres | when | is | are | will | be | going to be | it
    like | about | does | look like | looking | can i | could i | may i | do you have
    check | show | show me | tell me | give me | get | get me | find | find out | look up | see
    know | do you know | let me know | i wonder | i was wondering | current | currently
    查 | 查下 | 查询 | 查看 | 查一查 | 看 | 看下 | 看一看 | 搜 | 搜下 | 搜索 | 问 | 问下
    知道 | 你知道 | 了解 | 告诉我 | 给我 | 能 | 可以 | 能不能 | 是 | 会 | 在 | 目前 | 当前 | 那边
    什么 | 啥 | 什么样 | 怎么样 | 怎样 | 咋样 | 如何 | 多少 | 好不好 | 情况 | 状况 | 呢 | 啦 | 嘛
""")

IN_ANSWERS = _phrases("""
    is | it is | it's | its | that is | that's | make it | i'm in | i am in | yeah | sure | oh | um
    是 | 就 | 那就 | 我在 | 对 | 嗯
""")

NEGATIONS = _phrases("""
    no | not | never | 't | dont | cannot | without | except
    不 | 别 | 没 | 勿 | 甭 | 无需 | 除了 | 算了
""")
