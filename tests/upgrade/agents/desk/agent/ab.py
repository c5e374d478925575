from agentserve import Experiment, RetryLater, Variant

from .lib import world


def export(ctx, sample):
    if not world.is_open("upgraded"):
        raise RetryLater("The warehouse is down.", after=3000)
    world.record("sample", sample.reply)


experiment = Experiment(
    variants={"control": Variant(), "short": Variant(instructions="Be brief.")},
    when=lambda session: session.message == "Sampled",
    on_sample=export,
)
