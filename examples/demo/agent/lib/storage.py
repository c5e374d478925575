"""Keeps a recording where a comment can show it.

GitHub's REST API takes no attachments. A comment can show a file of the repository, though, to
everyone who may read the repository. So each recording is a commit with that one file. Its ref is
no branch or tag, so it starts no workflow and a clone does not fetch it.
"""

import base64

from agentserve import Context, File, GitHubError


async def store(ctx: Context, file: File, number: int) -> str:
    """Return the file's address."""
    github, content = ctx.github, base64.b64encode(file.data).decode()
    blob = await github.post("git/blobs", {"content": content, "encoding": "base64"})
    entry = {"path": file.name, "mode": "100644", "type": "blob", "sha": blob["sha"]}
    tree = await github.post("git/trees", {"tree": [entry]})
    message = f"Demo of pull request {number}"
    commit = await github.post("git/commits", {"message": message, "tree": tree["sha"]})
    sha = commit["sha"]
    try:
        await github.post("git/refs", {"ref": f"refs/demos/{number}/{sha}", "sha": sha})
    except GitHubError as error:
        if "already exists" not in str(error):  # A crash can make this run twice.
            raise
    # Not raw.githubusercontent.com, which does not know who is signed in.
    return f"{(await github.get(''))['html_url']}/blob/{sha}/{file.name}?raw=true"
