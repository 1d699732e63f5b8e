"""The parts of the dock. Each is a view of the `Workspace`."""
