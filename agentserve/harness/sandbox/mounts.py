"""The bubblewrap arguments that the shell's sandbox and an agent's confinement share."""

from collections.abc import Iterable
from pathlib import Path

ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--die-with-parent"),
)
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/tmp",
    "USER": "agent",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
}

# Not all of /usr and /etc, where applications and their keys live too.
PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SETTINGS = ("alternatives", "ld.so.cache", "os-release", "protocols", "services", "fonts")
_CERTIFICATES = ("ssl/certs", "ssl/cert.pem", "ca-certificates", "pki/tls/certs", "pki/ca-trust")
SYSTEM = [
    *(Path(top, name) for top in ("/", "/usr", "/usr/local") for name in PROGRAMS),
    *(Path("/etc", name) for name in (*_SETTINGS, *_CERTIFICATES)),
]
ETC = Path(__file__).with_name("etc")


class Mounts:
    def __init__(self) -> None:
        self.arguments: list[str] = []
        self._shown: list[Path] = []

    def add(self, *arguments: str | Path) -> None:
        self.arguments += map(str, arguments)

    def devices(self, temporary_mb: int) -> None:
        size = str(temporary_mb * 2**20)
        self.add("--proc", "/proc", "--dev", "/dev")
        self.add("--size", size, "--tmpfs", "/dev/shm", "--size", size, "--tmpfs", "/tmp")

    def system(self) -> None:
        for path in SYSTEM:
            if path.is_symlink() and path.resolve() in SYSTEM:
                self.add("--symlink", path.resolve(), path)
            elif path.exists():
                self.show(path)
        for name in ("passwd", "group"):
            self.add("--ro-bind", ETC / name, f"/etc/{name}")

    def host_names(self, *, network: bool) -> None:
        self.add("--ro-bind", ETC / "hosts", "/etc/hosts")
        for name in ("resolv.conf", "hosts") if network else ():
            self.add("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")

    def show(self, path: Path, *, writes: bool = False) -> None:
        """Mount a file or a folder at its own path."""
        self.add("--bind" if writes else "--ro-bind", path, path)
        self._shown.append(path)

    def places_of(self, private: Iterable[Path]) -> list[Path]:
        """Where these folders appear inside what has been shown so far, the deepest first."""
        return [
            path / folder.relative_to(path.resolve())
            for folder in sorted({folder.resolve() for folder in private}, reverse=True)
            for path in self._shown
            if path.resolve() in folder.parents and folder.is_dir()
        ]

    def cover(self, place: Path, *, is_folder: bool) -> None:
        if is_folder:
            self.add("--tmpfs", place, "--remount-ro", place)
        else:
            # Devices do not work there, so reading is refused rather than giving nothing.
            self.add("--ro-bind", "/dev/null", place)
