"""Makes text that a job's user has chosen safe to show."""


def printable(text: str) -> str:
    """Spells out control characters and undecodable bytes, so that a user's text stays text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
