from agentserve.cli.reference.generated_pages import GENERATORS, regenerated
from agentserve.manual.pages import pages

for name in GENERATORS:
    pages()[name].file.write_text(regenerated(name), encoding="utf-8")
