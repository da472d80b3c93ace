"""The detector that checks each sensor against its peers."""
