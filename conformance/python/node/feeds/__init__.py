"""The profile `forward` (spec/feeds.md)."""
