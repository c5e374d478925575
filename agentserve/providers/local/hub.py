"""Lists and downloads a Hugging Face repository. Its errors say what to do."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils.tqdm import tqdm

from agentserve.providers.local.progress import ByteProgress
from agentserve.providers.local.sources import unavailable
from agentserve.providers.types import ModelError


class NoRepository(ModelError):
    """The hub lacks the repository, or does not let this caller read it."""


class HubSnapshot:
    """One commit of a repository, so that a push during the download cannot mix two models."""

    def __init__(self, repository: str, downloads: Path) -> None:
        self.repository = repository
        api = HfApi()
        with self._explained():
            self._commit = api.model_info(repository, timeout=20).sha
            # By branch, which is all that some mirrors list. The files still come from the commit.
            tree = api.list_repo_tree(repository, recursive=True)
            self.sizes = {file.path: file.size for file in tree if isinstance(file, RepoFile)}
        self._downloads = downloads

    def on_disk(self, name: str) -> Path | None:
        """The file, if Hugging Face's own cache or an interrupted attempt of ours holds it."""
        for cache in (None, self._downloads):
            found = try_to_load_from_cache(self.repository, name, cache, self._commit)
            if isinstance(found, str):
                return Path(found)
        return None

    def fetch(self, name: str, progress: ByteProgress | None = None) -> Path:
        counted = 0.0

        class Bar(tqdm):
            """Prints nothing. A Xet download makes two for one file, so the one ahead counts."""

            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
                self.received = 0.0

            def update(self, n: float | None = 1) -> None:
                nonlocal counted
                self.received += n or 0
                if progress and self.received > counted:
                    progress.advance(self.received - counted)
                    counted = self.received

        with self._explained():
            return self.on_disk(name) or Path(
                hf_hub_download(
                    self.repository,
                    name,
                    revision=self._commit,
                    cache_dir=self._downloads,
                    tqdm_class=Bar,
                )
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except HFValidationError as error:
            raise unavailable(str(error)) from error
        except HfHubHTTPError as error:
            status = error.response.status_code
            if status in (401, 403, 404):
                raise NoRepository(
                    "model_unavailable",
                    f"Hugging Face has no repository {self.repository} that you may read (HTTP "
                    f"{status}). Check the name. For a private or gated one, set HF_TOKEN.",
                ) from error
            raise unavailable(
                f"Hugging Face answered HTTP {status} for {self.repository}. Try again later."
            ) from error
        # The client has several transports, whose errors share no narrower base.
        except Exception as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES):
                raise
            raise unavailable(
                f"Cannot download {self.repository} from Hugging Face ({error}). Connect to the "
                "network and try again, or name a file on this machine: local:PATH.gguf."
            ) from error
