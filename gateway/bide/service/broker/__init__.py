"""The Mosquitto that Bide can run for itself, with its logins and access rules."""
