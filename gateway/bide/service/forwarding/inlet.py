"""Receives the messages of the sites that forward to this gateway, and answers them."""

from bide.events import SiteParcel
from bide.forwarding.limits import MAX_MESSAGE_BYTES
from bide.forwarding.messages import DOWN_TOPIC, UP_TOPIC
from bide.service.inlet import Host, Inlet


class SitesInlet(Inlet):
    subscriptions = (UP_TOPIC + "+",)

    def __init__(self, host: Host) -> None:
        self._host = host
        self._told: dict[str, bytes] = {}

    def on_message(self, topic: str, payload: bytes, now_ms: int, retained: bool) -> None:
        site = topic.removeprefix(UP_TOPIC)
        self._host.step(SiteParcel(site, payload[: MAX_MESSAGE_BYTES + 1]), now_ms)

    def on_connect(self) -> None:
        """Tell every site the queries again. That makes it send at once what windows wait for."""
        self._told.clear()

    def on_second(self, now_ms: int) -> None:
        for news in self._host.engine.site_news():
            if news.payload != self._told.get(news.site):
                self._told[news.site] = news.payload
                self._answer(news.site, news.payload)

    def _answer(self, site: str, payload: bytes) -> None:
        # While the broker is away these would only pile up; the site asks again.
        if (connection := self._host.connection).is_connected:
            self._host.after_commit(lambda: connection.publish(DOWN_TOPIC + site, payload))
