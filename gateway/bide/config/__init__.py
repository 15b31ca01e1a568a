"""The configuration file: its tables, and the loader that reads and checks them."""

from bide.config.loader import Config, WebConfig, WindowsConfig, check_query_name, load_config
from bide.config.store import StoreConfig

__all__ = ["Config", "StoreConfig", "WebConfig", "WindowsConfig", "check_query_name", "load_config"]
