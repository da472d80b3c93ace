"""What the page shows, as JSON. Every time in it is a Unix time, by the gateway's clock."""
