"""The words of a diagnosis. They may hold a user's text, and need `printable` to be shown."""

# Importing these registers their entries.
from mpitrace.output.findings import collectives as collectives
from mpitrace.output.findings import cpus as cpus
from mpitrace.output.findings import endings as endings
from mpitrace.output.findings import hangs as hangs
from mpitrace.output.findings import resources as resources
from mpitrace.output.findings import transfers as transfers
from mpitrace.output.findings import waste as waste
