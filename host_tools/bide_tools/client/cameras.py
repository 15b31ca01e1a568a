"""Asks a running gateway about its cameras."""

from typing import Self
from urllib.parse import quote

from bide.service.cameras.shapes import CameraStatus, FreshPicture
from bide_tools.client.api import ApiClient


class CameraClient(ApiClient):
    @classmethod
    def like(cls, client: ApiClient) -> Self:
        return cls(client.url, client._token)

    def cameras(self) -> list[CameraStatus]:
        return self._ask("GET", "cameras", list[CameraStatus])

    def snapshot(self, name: str) -> FreshPicture:
        path = f"cameras/{quote(name, safe='', errors='replace')}/snapshot"
        return self._ask("POST", path, FreshPicture)
