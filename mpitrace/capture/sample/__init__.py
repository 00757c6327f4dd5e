"""Stack samples and snapshots, unwound by helper processes."""
