"""What has changed since a service last ran well, and judging or taking back such a change."""
