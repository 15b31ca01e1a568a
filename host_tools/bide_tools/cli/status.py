"""bide status"""

from bide_tools.cli.gateway_options import (
    ConfigOption,
    JsonOption,
    UrlOption,
    find_gateway,
    options_for,
)


def status(config: ConfigOption = None, url: UrlOption = None, json: JsonOption = False) -> None:
    """Show a running gateway's open alarms, sources, queries, counts and latest decisions."""
    from bide_tools.cli.status_report import print_json, print_status

    gateway = find_gateway(config, url)
    answer = gateway.status()
    if json:
        print_json(answer)
    else:
        print_status(answer, gateway.alarms(), options_for(config, url))
