import io
import zipfile

from agentserve import Channel, ChannelContext, File, Response

from ..lib import markdown, pages
from ..lib.names import Kind

# With no `auth`, whoever may chat with the agent may read.
channel = Channel()


@channel.get("/index.md")
async def index(ctx: ChannelContext) -> Response:
    """List the pages."""
    return Response(markdown.index({name: page async for name, page in pages.every(ctx)}))


@channel.get("/all.zip")
async def download(ctx: ChannelContext) -> File:
    """Download every page as a Markdown file."""
    known = {name: page async for name, page in pages.every(ctx)}
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("index.md", markdown.index(known))
        for name, page in known.items():
            archive.writestr(name, markdown.page(page))
    return File(packed.getvalue(), name="knowledge-base.zip")


@channel.get("/{kind}/{file}")
async def read(ctx: ChannelContext, kind: Kind, file: pages.Name) -> Response:
    """Read a page as Markdown."""
    if page := await pages.get(ctx, f"{kind}/{file}"):
        return Response(markdown.page(page))
    return Response("There is no such page. index.md lists them.", status=404)
