"""What people read: pages, summaries and videos, made from results and events. It starts nothing."""
