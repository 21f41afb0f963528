"""The labelling page's state: its queues, who has which trace, and inline verdicts."""
