"""Deployment: model and executable downloads, offline bundles, the firewall and the systemd service."""
