"""The adapter interface: the export that an adapter reads, and the results that it yields."""
