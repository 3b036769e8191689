"""The passes that take vec IR: addresses and synchronisation."""
