"""References to container images."""

from __future__ import annotations

import re
from dataclasses import dataclass

DOCKER_HUB = "docker.io"
MAX_REPOSITORY_LENGTH = 255

NAMES_REGISTRY = re.compile(r"^localhost\Z|[.:A-Z]")
REGISTRY = re.compile(r"(?:[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*|\[[a-f0-9:]+\])(?::[0-9]+)?", re.ASCII | re.IGNORECASE)
REPOSITORY = re.compile(r"[a-z0-9]+(?:(?:[./_]|__|-+)[a-z0-9]+)*")
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
DIGEST = re.compile(r"sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}")
# A runtime would take this for an image's ID.
ID = re.compile(r"[a-f0-9]{64}")


@dataclass(frozen=True)
class Image:
    """An image's reference, completed as a container runtime completes it: `nginx` is `docker.io/library/nginx`."""

    registry: str
    """A host, perhaps with a port."""
    repository: str
    """The path within the registry."""
    tag: str | None = None
    digest: str | None = None

    @staticmethod
    def parse(text: str) -> Image:
        """Raises ValueError if the text is no reference, and says which part is wrong."""
        name, digest = split_off(text, "@")
        registry, rest = split_off(name, "/")
        if rest is None or not NAMES_REGISTRY.search(registry):
            registry, rest = DOCKER_HUB, name
        elif registry == "index.docker.io":
            registry = DOCKER_HUB
        path, tag = split_off(rest, ":")
        repository = f"library/{path}" if registry == DOCKER_HUB and "/" not in path else path

        if not REGISTRY.fullmatch(registry):
            raise ValueError("an image's registry is a host, with an optional port")
        if len(repository) > MAX_REPOSITORY_LENGTH or not REPOSITORY.fullmatch(path) or ID.fullmatch(text):
            raise ValueError("an image's repository is a path of up to 255 lower-case letters, digits and separators")
        if tag is not None and not TAG.fullmatch(tag):
            raise ValueError("an image's tag is up to 128 letters, digits, underscores, dots and hyphens")
        if digest is not None and not DIGEST.fullmatch(digest):
            raise ValueError("an image's digest is sha256, sha384 or sha512, a colon, and the hash in lower case")
        return Image(registry, repository, tag, digest)

    def name(self) -> str:
        """The registry and the repository."""
        return f"{self.registry}/{self.repository}"

    def is_under(self, place: str) -> bool:
        """Whether it is in a registry, or at or below a path in one.

        `registry.example/team` doesn't hold `registry.example/teamwork`.
        """
        # A host is the same host in capitals, which would otherwise slip past a list of forbidden registries.
        return f"{self.name()}/".lower().startswith(f"{place.rstrip('/')}/".lower())

    def is_latest(self) -> bool:
        """Whether the tag `latest` is pulled, as it is when there is no tag and no digest."""
        return self.digest is None and self.tag in (None, "latest")

    def __str__(self) -> str:
        """The reference in full."""
        return self.name() + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")

    def to_json(self) -> str:
        return str(self)


def split_off(text: str, separator: str) -> tuple[str, str | None]:
    head, found, tail = text.partition(separator)
    return head, tail if found else None
