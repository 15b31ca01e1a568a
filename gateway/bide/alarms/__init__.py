"""From rules' results and sources' health to alarms. Nothing here has a clock or does I/O."""
