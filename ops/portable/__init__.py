"""The route of MindSpore's own primitives, for export and for devices that have no kernel here."""
