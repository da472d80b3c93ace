"""Which sensors to believe. Other packages use only `monitor.TrustMonitor`."""
