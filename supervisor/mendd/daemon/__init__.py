"""The daemon: all policy, in one asyncio process that its keeper can replace at any time."""
