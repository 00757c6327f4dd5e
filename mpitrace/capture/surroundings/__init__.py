"""What /proc and the cgroups say of each rank. native/surroundings does the reading."""
