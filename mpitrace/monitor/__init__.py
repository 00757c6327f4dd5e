"""The one loop that polls a session, and the observers that it tells."""
