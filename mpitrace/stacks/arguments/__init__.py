"""What a call in progress was given, read from the frames and the memory of its rank."""
