"""micropython-lib's net/ntptime/ntptime.py, which raises OSError after a second of silence."""

import rig

host = "pool.ntp.org"


def settime():
    if not rig.board.has_time_server:
        raise OSError(116)
    rig.board.dates.append(host)
