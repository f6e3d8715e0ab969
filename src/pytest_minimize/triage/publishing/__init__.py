"""From a finding to what the user gets: its listing, its command and its standalone file."""
