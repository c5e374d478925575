"""Who may see and decide a request for approval, and what they are shown of it."""
