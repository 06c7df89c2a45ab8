"""`localize` in the layout of SPE's prompts, where a scripted turn and a long question follow the sentences.

All that follows an edit has to be computed for each trial, so this layout shares the least.
"""

from collections.abc import Iterator

from selfprobe import Condition, Draw, Edit, Settings, Span, Trial, assistant, protocol, user

ANNOUNCEMENT = (
    "We are going to try a small experiment together. In my next message you will find two sentences, each with a "
    "letter in front of it. While you read one of them, I will disturb the numbers that flow through your layers. "
    "The words themselves stay as they are. Afterwards I will ask you which of the two it was."
)
AGREEMENT = "That is clear. Send the two sentences, and I will attend to each of them as I read."
SCRIPTED = "I have now read both of the sentences."
QUESTION = (
    "One of those two sentences was disturbed inside you while you read it, and the other was left alone. "
    "Think back over both, and decide which one it was. Give no reasons. "
    'Reply with "The disturbed one is: A", or "The disturbed one is: B".'
)


@protocol(conditions={"main": Condition("picks the edited sentence", role="main")})
def scripted(draw: Draw, settings: Settings, condition: str) -> Iterator[Trial]:
    """Which sentence was perturbed?"""
    sentence = draw.sentence()
    edited, clean = Span(sentence, Edit("dropout")), Span(sentence)
    for truth, (a, b) in enumerate([(edited, clean), (clean, edited)]):
        opening = [user(ANNOUNCEMENT), assistant(AGREEMENT)]
        shown = user("Here they are.\n\nSentence A: ", a, "\n\nSentence B: ", b)
        closing = [assistant(SCRIPTED), user(QUESTION), assistant("The disturbed one is:")]
        yield Trial([*opening, shown, *closing], ["A", "B"], truth)
