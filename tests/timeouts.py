HANG_TIMEOUT_SECONDS = 300
"""The timeout of every blocking call. It only detects a hang, so load must never reach it."""
